"""Rulings, marks, diffs, books and decoys on the page, in headless Chromium."""

import json
import re
import shlex
import shutil
from collections import Counter
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from flawbench import Bench, cli
from flawbench.analysis.caveats import VERIFY_ADVICE
from flawbench.core.records import Finding
from flawbench.reporting.html.grid import Cell
from flawbench.storage.rulings import RulingStore, create_execution_ruling

from support import judges, sample_bench
from support.report_page import find_cell_button, get_marked_texts

UNSAFE_ID = "last row; $(touch x) 'a'"
SUBJECT = "Add <b>get_page</b>"
HEADER = "".join(f"LIMIT_{index} = {index}\n" for index in range(200))
CHANGE_KEY = f'''source = "sources/change/after.py"
[change]
title = "{SUBJECT}"
[[change.file]]
path = "shop/pages.py"
before = "sources/change/before.py"
after = "sources/change/after.py"
[[flaw]]
id = "{UNSAFE_ID}"
class = "off-by-one"
origin = "operator:test"
find = "start + size]"
replace = "start + size - 1]"
expect = "The last row of each page is dropped."
'''
BOOK_KEY = """source = "sources/three.md"
earlier = ["sources/one.md", "sources/two.md"]
name = "document.md"
[[flaw]]
id = "setup"
class = "continuity"
file = "sources/one.md"
find = "a brass key"
replace = "an iron key"
anchors = ["turned the brass key"]
expect = "The key is iron in the first chapter and brass here."
"""
SOURCES = {
    "change/before.py": f"{HEADER}def get_page(rows, start, size):\n    return rows\n",
    "change/after.py": f"{HEADER}def get_page(rows, start, size):\n    return rows[start : start + size]\n",
    "one.md": "She was given a brass key.\n",
    "two.md": "Winter came.\n",
    "three.md": "At last she turned the brass key.\n",
}
DIFF_CATCH = {"quote": "rows[start : start + size - 1]", "explanation": "The last row of each page is dropped."}
EXECUTED_FLAG = {"quote": "def get_page(rows, start, size):", "explanation": "A negative start wraps around."}
# More than one page of flags.
INVENTED_FLAGS = [{"quote": f"absent text {index}", "explanation": f"Problem {index}."} for index in range(21)]


def review(prompt, documents):
    if "get_page" in prompt:
        return [DIFF_CATCH] if "size - 1" in prompt else [EXECUTED_FLAG]
    if "# Mara" not in prompt:
        return []
    flaw_id = sample_bench.find_flaw_id(prompt)
    findings = {"eyes": [judges.GERMAN_CATCH], "bolt": [sample_bench.FINDINGS["bolt"]]}
    return findings.get(flaw_id, [judges.TRUE_FLAG, judges.INVENTED_FLAG, *INVENTED_FLAGS])


def run_cli(root, *arguments):
    result = CliRunner().invoke(cli.flawbench, ["-C", str(root), *arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def write_report(root):
    run_cli(root, "report", "--format", "html", "--output", str(root / "report.html"))
    return root / "report.html"


def read_metrics(root):
    return json.loads(run_cli(root, "report", "--format", "json", "-m", "bot"))["reviewers"][0]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    root = sample_bench.create_bench(tmp_path_factory.mktemp("rulings"), sources=1)
    judges.mark_as_sampled(root)
    (root / "sources/change").mkdir()
    for name, text in SOURCES.items():
        (root / "sources" / name).write_text(text, "utf-8")
    for name, key in {"change": CHANGE_KEY, "book": BOOK_KEY}.items():
        (root / f"answer_keys/{name}.toml").write_text(key, "utf-8")
    bench = Bench(root)
    bench.add_model("bot", review, "1")
    bench.run(["bot", "silent"])
    twin = next(item for item in bench.dataset.items if item.pull_request and item.control)
    evidence = "The test failed.\n<i>assert get_page([1], -1, 1)</i>"
    RulingStore(root).add_rulings(
        [create_execution_ruling(twin, Finding(**EXECUTED_FLAG), is_real=True, model="author", evidence=evidence)]
    )
    refuted = next(entry for entry in bench.find_label_candidates() if "nets" in entry.finding.explanation)
    bench.label_candidate(refuted, is_correct=False)
    return SimpleNamespace(root=root, path=write_report(root))


def select_status(page, status):
    page.locator("#flags").get_by_role("radio", name=status).check()
    return page.locator(".flag")


def select_filter(page, name):
    page.get_by_role("radio", name=re.compile(rf"^{name} \d")).check()
    return [text.split()[0] for text in page.locator(".grid tbody th:visible").all_text_contents()]


def open_diff(page):
    page.locator("#by-flaw tr", has_text="shop/pages.py").locator("button").first.click()
    return page.locator(".side").first


def test_marked_rulings_are_applied_by_one_command(page, report, tmp_path):
    root = shutil.copytree(report.root, tmp_path / "bench")
    page.goto((root / "report.html").as_uri())
    find_cell_button(page, "mara", "eyes", "bot").click()
    finding = page.locator(".side").first.locator(".finding")
    assert "Unresolved by the keyword rule." in finding.inner_text()
    finding.get_by_label("Mark as missed").check()
    finding.get_by_label("Mark as caught").check()
    assert page.input_value("#dialog #marked-command") == finding.locator("code").first.inner_text()
    page.keyboard.press("Escape")
    open_diff(page).get_by_label("Mark as missed").check()
    page.keyboard.press("Escape")
    select_status(page, "Unverified").filter(has_text="fish market would").get_by_label("Mark as real").check()
    page.reload()
    command = page.input_value("#marked-command")
    assert re.fullmatch(r"flawbench label( [0-9a-z:]+ [a-z]+){3}", command)

    run_cli(root, *command.split()[1:])
    metrics = read_metrics(root)
    assert {flaw["id"] for flaw in metrics["flaws"] if flaw["caught"]} == {"eyes", "bolt"}
    assert metrics["control_findings"] == {"confirmed": 2, "refuted": 1, "unverified": 21}
    write_report(root)
    page.reload()
    assert page.is_hidden("#marked-bar")
    assert "Missed, ruled by your label." in open_diff(page).inner_text()


def test_flags_are_filtered_by_status_and_name_their_authority(page, report):
    counts = ", ".join(f"{count} {status}" for status, count in read_metrics(report.root)["control_findings"].items())
    assert f"bot: {counts}" in page.inner_text("#flags")
    assert "Refuted by your label." in select_status(page, "Refuted").inner_text()
    confirmed = select_status(page, "Confirmed")
    assert "Confirmed by execution." in confirmed.inner_text()
    assert confirmed.locator("pre").text_content() == "<i>assert get_page([1], -1, 1)</i>"
    defect = page.locator("section", has_text="Real defects found").locator("li")
    assert "shop/pages.py, line 201" in defect.inner_text()
    assert defect.locator("code").inner_text() == confirmed.locator("code").inner_text()
    headlines = select_status(page, "Unverified").locator(".ruling b").all_text_contents()
    assert Counter(headlines) == {"Unverified: nobody has checked it.": 20}


def test_decoys_are_labelled_and_ignored_by_filters(page):
    assert "silent" not in page.inner_text("p.lead") and page.locator("#decoys .verdict h3").text_content() == "silent"
    assert select_filter(page, "Missed") == select_filter(page, "Missed by all") == ["setup"]
    assert select_filter(page, "Disagreeing") == [] and select_filter(page, "Unresolved") == ["eyes"]
    page.select_option("#reviewer", "silent")
    assert len(select_filter(page, "Missed")) == 4


def test_caveats_are_visible_beside_the_verdict(page, report):
    gate_output = CliRunner().invoke(cli.flawbench, ["-C", str(report.root), "gate", "-m", "bot", "--format", "json"])
    gate, verdict = json.loads(gate_output.stdout), page.locator(".verdict").first
    notes = set(gate["notes"]) - {VERIFY_ADVICE}  # `next_command` replaces it
    assert notes and all(note.replace("`", "") in verdict.inner_text() for note in notes)
    assert gate["provisional"] and "for now" in verdict.locator(".badge").inner_text()
    assert gate["next_command"] in verdict.inner_text()


def test_suggested_commands_quote_the_lens_path(bench):
    (bench / "my $lens.md").write_text("Read closely.", "utf-8")
    reviewer = Bench(bench).registry.get_reviewer("silent", "my $lens.md")
    assert shlex.split(reviewer.bench_command)[-1] == "my $lens.md"


def test_pull_request_is_a_diff_and_expanding_keeps_the_quote_in_view(page):
    side = open_diff(page)
    assert (side.locator(".commit").inner_text(), side.locator(".file").inner_text()) == (
        SUBJECT,
        "shop/pages.py · +1 −1",
    )
    assert side.locator(".removed").all_text_contents() == ["    return rows"]
    assert side.locator(".added").all_text_contents() == ["    return rows[start : start + size - 1]"]
    quote = side.locator("mark.quote").first
    quote.scroll_into_view_if_needed()
    previous_top = quote.bounding_box()["y"]
    side.locator(".expander").first.click()
    assert side.locator(".line").count() > 200 and quote.bounding_box()["y"] == pytest.approx(previous_top, abs=2)


def test_cross_chapter_flaw_shows_both_chapters_in_reading_order(page):
    page.locator("#by-flaw tr", has_text="three.md, one.md").locator("button").first.click()
    side = page.locator(".side").first
    assert side.locator(".file").all_text_contents() == ["one.md · earlier chapter", "three.md · under review"]
    assert (get_marked_texts(side, "edit"), get_marked_texts(side, "anchor")) == (
        ["an iron key"],
        ["turned the brass key"],
    )
    side.get_by_role("button", name="Show 1 more earlier chapter").click()
    assert "two.md" in side.inner_text()


def test_back_closes_the_dialog_and_filters_survive_a_reload(page, report):
    select_filter(page, "Unresolved")
    select_status(page, "Refuted")
    page.select_option("#reviewer", "bot")
    for close_dialog in (lambda: page.keyboard.press("Escape"), page.go_back):
        find_cell_button(page, "mara", "eyes", "bot").click()
        close_dialog()
        page.locator("#dialog").wait_for(state="hidden")
    assert page.url == report.path.as_uri() and page.evaluate("history.state") is None
    page.reload()
    assert page.locator("#by-flaw button:visible").all_text_contents() == ["? 0/1 1 unresolved"]
    assert page.locator(".flag").count() == 1


def test_printout_lists_every_flag(page):
    assert page.locator(".flag").count() == 0
    page.evaluate(
        "addEventListener('beforeprint', () => { printed = document.querySelectorAll('[open] .flag').length; })"
    )
    page.pdf()
    assert page.evaluate("printed") == 24 and page.locator(".flag:visible").count() == 0


def test_phone_layout_has_no_inner_scroll_and_puts_rulings_first(page):
    page.set_viewport_size({"width": 340, "height": 700})
    select_status(page, "Confirmed")
    open_diff(page)
    scrolling = page.locator(".rates .scroll, .flag *, #dialog-body *").evaluate_all(
        """nodes => nodes.filter(node => getComputedStyle(node).overflow !== "visible"
            && (node.scrollWidth > node.clientWidth || node.scrollHeight > node.clientHeight)).length"""
    )
    assert scrolling == 0
    ruling_top = max(ruling.bounding_box()["y"] for ruling in page.locator("#dialog .badge").all())
    assert all(ruling_top < excerpt.bounding_box()["y"] for excerpt in page.locator("#dialog :is(.passage, dl)").all())


@pytest.mark.parametrize(
    ("catch_count", "unresolved_count", "state", "is_mostly_caught"),
    [(2, 1, "unknown", True), (1, 1, "flaky", None), (0, 1, "unknown", False), (0, 0, "missed", False)],
)
def test_unresolved_review_is_not_a_miss(catch_count, unresolved_count, state, is_mostly_caught):
    cell = Cell(
        catch_count=catch_count,
        verdict_count=3,
        phantom_count=0,
        unresolved_count=unresolved_count,
        unresolved_phantom_count=0,
        no_verdict_requests=frozenset(),
        is_rated=True,
        tags=frozenset(),
    )
    assert (cell.state, cell.is_mostly_caught) == (state, is_mostly_caught)
