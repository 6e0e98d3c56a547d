"""The exit codes of the command line."""

SUCCESS = 0
CHECK_FAILED = 1
BAD_INPUT = 2
INCOMPLETE = 3
INTERRUPTED = 130
