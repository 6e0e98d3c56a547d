"""The `checklist` command: test that each rule fires on its flawed item (red) and not on the clean twin (green)."""
