"""Learning from a few labels."""
