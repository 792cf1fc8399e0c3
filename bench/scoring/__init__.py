"""Completion parsing, metrics, intervals, rewards, baselines, perturbations and the shortcut audit."""
