"""Dataset generation from simulated scenarios and measured networks."""
