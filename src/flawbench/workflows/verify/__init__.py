"""`verify`: a judge rules on unresolved catches and unverified flags, and is calibrated in the same requests."""
