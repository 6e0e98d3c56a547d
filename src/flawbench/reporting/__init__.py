"""Renderers: result records in, text out.

`renderers.py` lists the formats of each result, `formats/` and `html/` implement the formats, and the other modules
lay out one kind of result each.
"""
