"""Scaling experiments: one fit, timed on more and more cores and rows."""
