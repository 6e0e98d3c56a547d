"""Text from a model, a key or a source cannot act as markup, a formula or an escape code."""

import csv
import io
import json
from xml.etree import ElementTree

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from flawbench.reporting.blocks import Bullets, Heading, Table
from flawbench.reporting.escaping import flatten_text
from flawbench.reporting.formats.junit import JUnitCase, JUnitSuite, render_junit
from flawbench.reporting.formats.markdown import render_markdown

from support import sample_bench

INJECTION = "=cmd|' /c calc'!A1 <script>x</script> [a](http://x) \x1b]0;title\x07\x1b[2J \u202e @all"
MARKUP = st.lists(st.sampled_from([*"\\`*_[]()<>&|#!~-+=.:@ \n1a\x1b", "&lt;", "http://x", "12", "---"])).map("".join)


@pytest.fixture
def run_with_injection(bench, provider, flawbench):
    key_path = bench / "answer_keys" / "mara.toml"
    key_path.write_text(key_path.read_text("utf-8").replace('"continuity"', json.dumps(INJECTION)), "utf-8")
    provider.script = lambda request: sample_bench.make_flawed_reply({"quote": INJECTION, "explanation": INJECTION})
    flawbench("run", "-m", "gpt")


@pytest.mark.parametrize(
    "command",
    [
        "report --full",
        "report --format markdown",
        "report --format json",
        "report --format csv",
        "explain mara:eyes",
        "label",
    ],
)
def test_output_has_no_control_characters(run_with_injection, flawbench, command):
    stdout = flawbench(*command.split(), input="q\n").stdout
    assert "calc" in stdout
    assert not set(stdout) & set("\x1b\x07\u202e")


def test_csv_cells_are_not_formulas(run_with_injection, flawbench):
    cells = [cell for row in csv.reader(io.StringIO(flawbench("report", "--format", "csv").stdout)) for cell in row]
    assert {cell[:5] for cell in cells if "calc" in cell} == {"'=cmd"}


@settings(derandomize=True, max_examples=300, deadline=None)
@given(MARKUP.filter(str.strip))
@example("12. a")
def test_markdown_renders_text_literally(text):
    blocks = [Heading(text), text, Bullets([text]), Table([text], [[text]])]
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(render_markdown(blocks))
    inline_tokens = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in inline_tokens for child in children} == {"text"}
    rendered_texts = ["".join(child.content for child in children).replace("\u200b", "") for children in inline_tokens]
    assert rendered_texts == [flatten_text(text)] * 5


def test_junit_is_well_formed():
    suite = JUnitSuite(INJECTION, [JUnitCase(INJECTION, "failure", f"{INJECTION}\0]]>\ud800")])
    case = ElementTree.fromstring(render_junit(suite))[0][0]
    assert "<script>" in case[0].get("message")
