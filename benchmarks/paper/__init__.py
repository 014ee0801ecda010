"""The experiments of the paper, on public data."""
