"""Batch sampling, augmentation and dataset statistics."""
