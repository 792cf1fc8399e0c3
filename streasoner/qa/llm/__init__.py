"""Language models in question answering: one that reads the series, and one that writes the query."""
