"""Times streasoner and a peer in turn, each in a new process so that its peak memory is its own.

A side is a function at the top level of a module. It sets up, warms up, and wraps each lap in `with time_lap():`.
"""

import multiprocessing
import resource
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, redirect_stdout
from typing import NamedTuple


class Lap(NamedTuple):
    wall_seconds: float
    cpu_seconds: float


class Measurement(NamedTuple):
    laps: list[Lap]
    peak_mb: int  # of the GPU if it was used, otherwise of the process


_laps = []


@contextmanager
def time_lap():
    """Record one lap. A side's time is the median of its laps."""
    synchronize_device()
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    yield
    synchronize_device()
    _laps.append(Lap(time.perf_counter() - wall_start, time.process_time() - cpu_start))


def synchronize_device():
    if cuda := _get_cuda_if_used():
        cuda.synchronize()


def measure(side, **options):
    """Run `side(**options)` in a new process, and return its Measurement."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_run_side, side, options).result()


def compute_median(measurement, clock="wall_seconds"):
    return statistics.median(getattr(lap, clock) for lap in measurement.laps)


def summarize(name, peer_name, ours, peer, options):
    """Return a row of speed.json. A ratio is the peer's time over ours, and the spread is its range over all laps."""
    ratios = [peer_lap.wall_seconds / our_lap.wall_seconds for our_lap in ours.laps for peer_lap in peer.laps]
    return {
        "name": name,
        "peer": peer_name,
        "ratio": round(compute_median(peer) / compute_median(ours), 2),
        "spread": [round(min(ratios), 2), round(max(ratios), 2)],
        "cpu_time_ratio": round(compute_median(peer, "cpu_seconds") / compute_median(ours, "cpu_seconds"), 2),
        "seconds": round(compute_median(ours), 3),
        "peer_seconds": round(compute_median(peer), 3),
        "peak_mb": ours.peak_mb,
        "peer_peak_mb": peer.peak_mb,
        "laps": [len(ours.laps), len(peer.laps)],
        "options": options,
    }


def _get_cuda_if_used():
    torch = sys.modules.get("torch")
    return torch.cuda if torch and torch.cuda.is_initialized() else None


def _run_side(side, options):
    if torch := sys.modules.get("torch"):  # streasoner avoids this kernel itself; a user could do so for the peer
        torch.backends.cuda.enable_cudnn_sdp(False)
    with redirect_stdout(sys.stderr):
        side(**options)
    if cuda := _get_cuda_if_used():
        peak_bytes = cuda.max_memory_allocated()
    else:
        peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 2**10)
    return Measurement(_laps, round(peak_bytes / 2**20))
