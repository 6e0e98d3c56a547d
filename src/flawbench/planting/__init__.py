"""Everything that writes answer-key entries."""
