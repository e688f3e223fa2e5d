"""Kernels on plain arrays that several families share."""
