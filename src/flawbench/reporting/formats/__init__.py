"""One module per output format. To offer a new one, add it here and list it in `reporting/renderers.py`."""
