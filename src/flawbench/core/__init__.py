"""Records, errors, file access and formatting that every layer uses."""
