"""Whole jobs, from files to files. The command line only hands them its arguments."""
