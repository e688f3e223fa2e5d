"""Every estimator through every door: `python -m benchmarks.matrix`."""
