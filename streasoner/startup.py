"""Process-wide setup, which `streasoner/__init__.py` runs before any other import."""

import os

from streasoner.import_guard import protect_packages

# An idle OpenMP thread spins 300,000 times by default. When other processes hold the cores, it spends its time slice
# waiting for a thread that is not running, in each of a small model's many short operations.
OPENMP_SPIN_COUNT = 1000

if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", str(OPENMP_SPIN_COUNT))  # read once, when torch is imported
protect_packages()
