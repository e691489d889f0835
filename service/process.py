"""Tuning for the processes that are ours: a command, or a job that the server starts.

None of it happens on import, since a bot that calls `retrain` owns its process.
"""

import gc
import os


def tune_for_large_logs() -> None:
    """Sets the allocator and the garbage collector. It must run before polars is imported."""
    # Polars' allocator would keep freed pages for seconds, which can be hundreds of megabytes.
    os.environ["_RJEM_MALLOC_CONF"] = "dirty_decay_ms:100,muzzy_decay_ms:0"
    # Reading the log makes millions of lists, none of them garbage, for the collector to walk.
    gc.set_threshold(1_000_000)
