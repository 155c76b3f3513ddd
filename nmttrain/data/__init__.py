"""From Parquet shards to batches: shard_index, then windows (through the loader), the sampler, and the collator."""
