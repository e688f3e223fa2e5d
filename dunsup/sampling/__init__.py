"""Drawing rows, and choosing a few that are well spread."""
