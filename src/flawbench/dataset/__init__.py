"""Loads the settings and answer keys of a bench directory, and builds its items."""
