"""The benchmarks. Each checks its results, and yields a line for each figure."""
