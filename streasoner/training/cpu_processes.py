"""Data-parallel training on the cores of one CPU, without a launcher.

A small model's operations are too short for intra-op threads, so single-threaded processes use the cores better.
"""

import os
import pickle
import signal
import warnings
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import torch.distributed as dist
from accelerate.state import AcceleratorState, GradientState
from torch.multiprocessing import ProcessRaisedException, start_processes

from synth.common.errors import InputError


def run_in_process_group(function: Callable[[], None], process_count: int) -> None:
    """Call `function` in each of `process_count` forked processes, which form a gloo group on the loopback interface.

    Forking keeps the imports, the loaded data, and the user's registered encoders and rewards.

    Args:
        function: The work of one rank.
        process_count: With 1, `function` runs in this process.

    Raises:
        InputError: If a process raises it. The other processes are then terminated.
    """
    if process_count == 1:
        function()
        return
    with TemporaryDirectory() as directory:
        arguments = (function, process_count, Path(directory))
        context = start_processes(_run_rank, arguments, process_count, join=False, start_method="fork")
        try:
            while not context.join():
                pass
        except ProcessRaisedException:
            for path in Path(directory).glob("*.error"):
                raise pickle.loads(path.read_bytes()) from None
            raise
        finally:
            for process in context.processes:
                process.kill()
                process.join()


def _run_rank(rank: int, function: Callable[[], None], process_count: int, directory: Path) -> None:
    # torch sends SIGINT when the parent dies, and a shell's background job inherits it as ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    torch.set_num_threads(1)  # an OpenMP thread pool does not survive a fork
    os.environ.update(
        dict.fromkeys(("RANK", "LOCAL_RANK"), str(rank)),
        **dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(process_count)),
        MASTER_ADDR="127.0.0.1",
        GLOO_SOCKET_IFNAME="lo",
        OMP_NUM_THREADS="1",
        TOKENIZERS_PARALLELISM="false",
    )
    warnings.filterwarnings("ignore", "`broadcast_buffers` is deprecated")  # Accelerate passes it to DDP
    AcceleratorState._reset_state(reset_partial_state=True)  # singletons that describe the parent
    GradientState._reset_state()
    dist.init_process_group("gloo", f"file://{directory}/rendezvous", world_size=process_count, rank=rank)
    try:
        function()
    except InputError as error:
        partial_path = directory / str(rank)
        partial_path.write_bytes(pickle.dumps(error))
        partial_path.rename(directory / f"{rank}.error")
        raise
