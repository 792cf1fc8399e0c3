"""Questions about worlds, and how answers are scored."""
