"""Spending less of a job's time in Python's cycle collector."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS_BETWEEN_COLLECTIONS = 4_000


@contextmanager
def fewer_collections() -> Iterator[None]:
    """At the default of 700, the collector keeps walking the runs under way; far above this, its
    pauses hold up requests. This acts on the whole process, so it is for the command line alone."""
    thresholds = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, *thresholds[1:])
    atexit.register(gc.freeze)  # the collections at exit would walk everything again
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
