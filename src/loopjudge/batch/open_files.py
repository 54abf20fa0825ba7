"""The system's limit on open files, which many requests at once can pass."""

import sys
from contextlib import suppress

# A connection, the cache's two files, and a share of those that litellm opens for a moment.
_FILES_A_REQUEST = 4
_OTHER_FILES = 128


def room_for_requests(wanted: int) -> int:
    """Raise the limit if need be, and return how many of them it has room for."""
    if sys.platform == "win32":
        return wanted
    import resource

    needed = _OTHER_FILES + wanted * _FILES_A_REQUEST
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= needed:
        return wanted
    with suppress(ValueError, OSError):
        raised = needed if hard == resource.RLIM_INFINITY else min(needed, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))
        soft = raised
    return max((soft - _OTHER_FILES) // _FILES_A_REQUEST, 1)
