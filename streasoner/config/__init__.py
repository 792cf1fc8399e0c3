"""The sections of a config. Nothing here imports torch."""
