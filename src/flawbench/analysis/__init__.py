"""Scorecards, gates, comparisons and panels, computed from stored replies."""
