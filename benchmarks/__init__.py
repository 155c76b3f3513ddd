"""Speed and quality benchmarks against peer tools. docs/benchmarks.md has the methods and the results."""
