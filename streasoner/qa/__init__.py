"""Questions about a user's own network, with answers that are checked against the data."""

from streasoner.qa.answer import Answer
from streasoner.qa.pipeline import ask
from streasoner.qa.query import Query

__all__ = ["Answer", "Query", "ask"]
