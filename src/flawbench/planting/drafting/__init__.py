"""Flaws that a model writes."""
