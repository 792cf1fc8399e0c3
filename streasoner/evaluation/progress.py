"""A progress bar on stderr."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

type ProgressCallback = Callable[[int], None]


@contextmanager
def show_progress(description: str, total: int, enabled: bool = True) -> Iterator[ProgressCallback]:
    """Show a progress bar, and yield a callback that advances it by a count."""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), disable=not enabled, refresh_per_second=2) as progress:
        task = progress.add_task(description, total=total)
        yield lambda count: progress.advance(task, count)
