"""ARTIST: one policy reads a long series in two roles. The controller selects segments, and the reasoner answers."""
