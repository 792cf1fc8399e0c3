"""The logger for what a reader drops or assumes."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_logger = logging.getLogger("streasoner.readers")
_collected_warnings: ContextVar[list[str] | None] = ContextVar("collected_warnings", default=None)


def log_warning(message: str) -> None:
    """Log `message`, or append it to the list of the enclosing `collect_warnings` block."""
    collected = _collected_warnings.get()
    if collected is None:
        _logger.warning(message)
    else:
        collected.append(message)


@contextmanager
def collect_warnings() -> Iterator[list[str]]:
    """Yield a list that receives the readers' warnings in place of the log. Other threads are not affected."""
    messages: list[str] = []
    token = _collected_warnings.set(messages)
    try:
        yield messages
    finally:
        _collected_warnings.reset(token)
