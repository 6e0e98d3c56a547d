"""`--format html`: results as one self-contained file."""

from flawbench.reporting.html.page import render_blocks_page
from flawbench.reporting.html.report import render_report_page

__all__ = ["render_blocks_page", "render_report_page"]
