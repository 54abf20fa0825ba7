"""One line, item or row of a file."""

from typing import Any, NamedTuple


class Record(NamedTuple):
    value: Any
    place: str
    """Where it is, for messages: "line 3"."""
    text: str = ""
    """Its JSON, by which the size of a run is counted."""
    fault: str = ""
    """Why there is no value, with the place."""
    cut: bool = False
    """The fault is that the file ends here, in the middle of the record."""
