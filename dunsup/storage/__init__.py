"""Atomic writes, and records of arrays stored as Zarr."""
