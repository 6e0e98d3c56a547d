"""Pure functions that parse replies, locate quotes, apply the catch rule and deduplicate findings."""
