"""Locators for the HTML report."""

import re


def find_cell_button(page, source, flaw, reviewer):
    column_index = page.locator("#by-flaw thead th").all_text_contents().index(reviewer)
    row = page.locator("#by-flaw tr", has_text=re.compile(rf"^{flaw}\b.*{source}\.\w+"))
    return row.locator(f"td:nth-of-type({column_index}) button")


def get_marked_texts(side, kind):
    return side.locator(f"mark.{kind}").all_text_contents()
