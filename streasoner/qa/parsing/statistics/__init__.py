"""The grammar of questions about the values."""
