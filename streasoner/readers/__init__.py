"""Read users' files, tables and graphs as observations.

Each layer imports only from those after it: `sources`, `formats`, `graphs`, `tables`, `times`, then the shared types
and limits.
"""

lazy from streasoner.readers.sources import read
lazy from streasoner.readers.summary import summarise

__all__ = ["read", "summarise"]
