"""Measures loopjudge beside other detectors. See README.md in this folder."""
