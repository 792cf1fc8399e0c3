"""Renders queries and their results as English."""
