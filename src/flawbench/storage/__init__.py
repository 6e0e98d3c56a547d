"""Run logs, sample allocation and labels."""
