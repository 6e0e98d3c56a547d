"""Execution of external programs."""
