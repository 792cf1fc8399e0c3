"""The processes of an `accelerate launch`. A single process needs no torch."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path

lazy import torch
lazy from accelerate import PartialState
lazy from accelerate.utils import broadcast_object_list

from synth.common.errors import InputError
from synth.common.files import lock_directory, translate_write_errors

PROCESS_GROUP_TIMEOUT = timedelta(hours=6)  # one process may still be generating long after another has finished


def is_main_process() -> bool:
    """Return whether this process has rank 0, as a process outside a launcher does."""
    return int(os.environ.get("RANK", "0")) == 0


class DistributedContext:
    """This process's position in the process group, which it joins on construction.

    Attributes:
        rank: The index of this process.
        world_size: The number of processes.
    """

    def __init__(self) -> None:
        self.rank, self.world_size, self._state = 0, 1, None
        if int(os.environ.get("WORLD_SIZE", "1")) > 1:
            self._state = state = PartialState(cpu=not torch.cuda.is_available(), timeout=PROCESS_GROUP_TIMEOUT)
            self.rank, self.world_size = state.process_index, state.num_processes

    def barrier(self) -> None:
        """Block until every process has called this method."""
        if self._state:
            self._state.wait_for_everyone()

    def run_on_main_process[Result](self, function: Callable[[], Result]) -> Result:
        """Call `function` on rank 0 and return its picklable result on every rank. Every process must call this.

        Raises:
            InputError: On every rank, if `function` raises it.
        """
        if self.world_size == 1:
            return function()
        outcome: list[Result | InputError | None] = [None]
        if self.rank == 0:
            try:
                outcome = [function()]
            except InputError as error:
                outcome = [error]
        (result,) = broadcast_object_list(outcome)
        if isinstance(result, InputError):
            raise result
        return result

    @contextmanager
    def lock_directory(self, directory: str | Path) -> Iterator[Path]:
        """Hold the lock of an output directory for the whole process group. Every process must call this.

        Raises:
            InputError: On every rank, if another command holds the lock or the directory is not writable.
        """
        with ExitStack() as stack:
            self.run_on_main_process(lambda: stack.enter_context(lock_directory(directory)))
            with translate_write_errors(directory):
                yield Path(directory)
            self.barrier()
