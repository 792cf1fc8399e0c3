"""Worlds: scenarios, the simulator and what their sensors show."""
