"""Event detection, lag estimation, event tracing and forecasting on an observation."""
