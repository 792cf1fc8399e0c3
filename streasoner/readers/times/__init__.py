"""Time columns, timestamps, time zones and durations."""
