"""Drafting: a model writes flaws, and blind checks decide which of them are kept."""
