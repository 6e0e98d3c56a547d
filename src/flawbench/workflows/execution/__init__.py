"""Verification of findings on code by running a model-written test in a sandbox."""
