"""Access to git repositories."""
