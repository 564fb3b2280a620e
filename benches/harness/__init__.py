"""What the benchmarks stand on: data, a fake Slack, the binary and the clock."""
