"""Sweeps: fit a model for each value of some parameters, score each, and recommend one."""
