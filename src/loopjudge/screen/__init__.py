"""Tier 1: finds repeated attempts that bring nothing new. No model and no I/O."""
