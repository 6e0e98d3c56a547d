"""Flaws derived from real fixes."""
