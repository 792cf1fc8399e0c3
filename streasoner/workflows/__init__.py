"""Multi-step jobs: data generation, the training pipeline and ablations."""
