"""Labelling many runs: in parallel, within limits, and resumable."""
