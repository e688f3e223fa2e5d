"""Scores of how well labels divide rows into clusters."""
