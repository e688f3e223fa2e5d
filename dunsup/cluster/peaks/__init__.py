"""Density peaks: clusters around rows that are dense and far from any denser row."""
