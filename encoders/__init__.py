"""Time series as model input: patch embeddings, text or a plot."""
