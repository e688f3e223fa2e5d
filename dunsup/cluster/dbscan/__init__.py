"""DBSCAN: clusters of any shape, as the parts of space where rows are dense."""
