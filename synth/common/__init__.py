"""Errors, validated schemas and the observation type that every package shares."""
