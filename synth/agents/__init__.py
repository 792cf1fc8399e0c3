"""Scenarios written by six language-model agents in two judged loops."""
