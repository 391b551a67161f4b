"""samerun's speed beside its peers: `python -m benchmarks`. docs/performance.md has the method and the figures."""
