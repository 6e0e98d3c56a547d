"""The `review` command: run benched reviewers on the user's live files."""
