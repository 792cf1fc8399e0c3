"""Random scenarios: domains, graphs and dynamics."""
