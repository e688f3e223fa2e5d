"""Reports: what a model found, as one HTML file to show to someone."""
