"""The TRL trainer of each stage."""
