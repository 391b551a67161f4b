"""samerun's speed beside its peers: `python -m benchmarks`. README.md here has the method and the figures."""
