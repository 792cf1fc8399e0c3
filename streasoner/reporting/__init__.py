"""Self-contained HTML pages."""

from streasoner.reporting.page import write_report

__all__ = ["write_report"]
