"""Runs a query: statistics on pandas, and the analyses of events and of the graph."""
