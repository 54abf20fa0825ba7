"""A comparison of verdicts with labels, in the terminal and as a page."""
