"""Running shard tasks, and managing their output directory."""
