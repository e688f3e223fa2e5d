"""The cases, one module for each family. Their data and settings are fixed."""
