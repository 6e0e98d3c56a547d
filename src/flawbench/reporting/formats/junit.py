"""`--format junit`."""

from collections.abc import Sequence
from typing import Literal

from flawbench.core.records import Record
from flawbench.reporting.escaping import escape_control_characters

_COUNT_ATTRIBUTES = {"failures": "failure", "errors": "error", "skipped": "skipped"}


class JUnitCase(Record, frozen=True):
    name: str
    status: Literal["failure", "error", "skipped"] | None = None  # None if it passed
    message: str = ""


class JUnitSuite(Record, frozen=True):
    name: str
    cases: Sequence[JUnitCase]


def render_junit(suite: JUnitSuite) -> str:
    from xml.etree.ElementTree import Element, SubElement, indent, tostring

    counts = {
        attribute: str(sum(case.status == status for case in suite.cases))
        for attribute, status in _COUNT_ATTRIBUTES.items()
    }
    root, suite_name = Element("testsuites"), escape_control_characters(suite.name)
    suite_element = SubElement(root, "testsuite", {"name": suite_name, "tests": str(len(suite.cases)), **counts})
    for case in suite.cases:
        element = SubElement(suite_element, "testcase", classname=suite_name, name=escape_control_characters(case.name))
        if case.status:
            SubElement(element, case.status, message=escape_control_characters(case.message))
        elif case.message:
            SubElement(element, "system-out").text = escape_control_characters(case.message)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'
