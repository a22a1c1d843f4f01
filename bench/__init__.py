"""Benchmarks. They are not part of the installed package."""

import os

# As in Berth's own processes.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
