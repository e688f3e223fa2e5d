"""Job files: a whole fit in one TOML file, to run again and again."""
