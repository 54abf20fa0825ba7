"""Tier 2: turns the screen's episodes into a verdict, by rules or by asking a model."""
