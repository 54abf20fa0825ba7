"""Verdicts against labels: reading label sheets, matching runs, and the statistics."""
