"""`loopjudge summary`: the figures of one label file, and the change between two."""
