"""Grading, checklists, the judge and execution on diff items and book items."""

import pytest

from flawbench import Bench
from flawbench.core.files import write_file

from support import judges, sample_bench
from support.sandbox import requires_sandbox

PAGES = "def get_page(rows, start, size):\n    return rows[start : start + size]\n"
TOTALS = "def sum_prices(prices):\n    return sum(prices[1:])\n"
PAGE_CATCH = {"quote": "rows[start : start + size", "explanation": "The last row of each page is dropped."}
TOTAL_FLAG = {"file": "shop/totals.py", "line": 2, "explanation": "The first price is skipped."}
DIFF_KEY = """source = "sources/{name}/shop/pages.py"
[change]
title = "Add {name}"
other_fixes = {other_fixes}
[[change.file]]
path = "shop/pages.py"
after = "sources/{name}/shop/pages.py"
[[change.file]]
path = "shop/totals.py"
after = "sources/{name}/shop/totals.py"
[[flaw]]
id = "{name}"
class = "off-by-one"
"""
PAGE_FLAW = """find = "start + size"
replace = "start + size - 1"
expect = "The last row of each page is dropped."
"""
BOOK_KEY = """source = "sources/ch2.md"
earlier = ["sources/ch1.md"]
[[flaw]]
id = "rank"
class = "name-drift"
find = "Captain Hale"
replace = "Colonel Hale"
anchors = ["Captain Hale came ashore"]
expect = "Hale is a Captain in the earlier chapter and a Colonel here."
"""
FIRST_CHAPTER = "Captain Hale came ashore.\n\n" + "\n\n".join(sample_bench.FILLER * 40) + "\n\nThe end came slowly.\n"
SECOND_CHAPTER = "At noon Captain Hale dined alone at the inn.\n"


def write_diff_key(root, name="paging", other_fixes=(), flaw=PAGE_FLAW, totals=TOTALS):
    write_file(root / f"sources/{name}/shop/pages.py", PAGES)
    write_file(root / f"sources/{name}/shop/totals.py", totals)
    write_file(root / f"answer_keys/{name}.toml", DIFF_KEY.format(name=name, other_fixes=list(other_fixes)) + flaw)


def write_book_key(root):
    write_file(root / "sources/ch1.md", FIRST_CHAPTER)
    write_file(root / "sources/ch2.md", SECOND_CHAPTER)
    write_file(root / "answer_keys/book.toml", BOOK_KEY)


def run_reviewer(root, *findings):
    bench = Bench(root)
    bench.add_model("bot", lambda *_: {"findings": list(findings)}, "1")
    return bench, bench.run("bot").reviewers[0]


@pytest.mark.parametrize("other_fixes", [(), ("abc123",)])
def test_phantom_is_a_false_finding_whether_or_not_the_twin_is_a_control(root, other_fixes):
    write_diff_key(root, other_fixes=other_fixes)
    bench, metrics = run_reviewer(root, PAGE_CATCH)
    assert (metrics.catch.k, metrics.phantom.k, metrics.precision.k, metrics.precision.n) == (1, 1, 1, 2)
    twin_review = bench.explain_flaw("paging").groups[1].reviews[0]
    bench.label_finding(twin_review.findings[0].id, "real")
    (metrics,) = bench.scorecard().reviewers
    assert (metrics.catch.k, metrics.phantom.k, metrics.precision.rate) == (1, 0, 1)
    assert bench.explain_flaw("paging").groups[1].reviews[0].outcome != "caught"


@pytest.mark.parametrize(
    ("other_fixes", "green_finding", "expected_status"),
    [((), TOTAL_FLAG, "brittle"), (("abc123",), TOTAL_FLAG, "works"), (("abc123",), PAGE_CATCH, "brittle")],
)
def test_rule_may_fire_on_other_code_of_a_change_that_needed_other_fixes(
    root, other_fixes, green_finding, expected_status
):
    write_diff_key(root, other_fixes=other_fixes, flaw=PAGE_FLAW + 'rule = "1"\n')
    write_file(root / "lenses/checklist.md", "- [1] No element is skipped.\n")

    def review(prompt, documents):
        return {"findings": [(PAGE_CATCH if "size - 1" in prompt else green_finding) | {"rule": "1"}]}

    bench = Bench(root)
    bench.add_model("bot", review, "1")
    assert [rule.status for rule in bench.checklist("bot", repeats=1).rules] == [expected_status]


def test_bug_of_another_fix_is_confirmed_in_any_changed_file(root):
    write_diff_key(root)
    total_flaw = 'find = "sum(prices)"\nreplace = "sum(prices[1:])"\nexpect = "The first price is skipped."\n'
    write_diff_key(root, "totals", flaw=total_flaw + 'origin = "commit:abc"\n', totals=TOTALS.replace("[1:]", ""))
    key_path = root / "answer_keys/totals.toml"
    key_path.write_text(key_path.read_text("utf-8").replace("pages.py", "totals.py", 1), "utf-8")
    _, metrics = run_reviewer(root, TOTAL_FLAG)
    assert metrics.control_findings.confirmed == 1


def test_judge_is_told_the_file_of_every_comment_on_a_diff(root):
    write_diff_key(root)
    bench, cases = run_reviewer(root, TOTAL_FLAG)[0], []
    bench.add_model("arbiter", lambda prompt, _: judges.answer_cases(prompt, lambda c: cases.append(c) or "no"), "1")
    bench.verify(judge="arbiter")
    files_by_comment = {case["comment"]: case["file"] for case in cases}
    assert files_by_comment == {TOTAL_FLAG["explanation"]: "shop/totals.py", PAGE_CATCH["explanation"]: "shop/pages.py"}


@requires_sandbox
@pytest.mark.parametrize(
    ("location", "expected_quote"), [({}, "return sum(prices[1:])"), ({"line": None}, "")], ids=["line", "file"]
)
def test_finding_without_a_quote_is_executed_in_the_file_that_it_names(root, location, expected_quote):
    write_diff_key(root)
    bench, claims = run_reviewer(root, TOTAL_FLAG | location)[0], []

    def judge(prompt, documents):
        if judges.is_judge_prompt(prompt):
            return judges.answer_cases(prompt, lambda _: "unsure")
        claims.append(documents[1].text)
        test = "from shop.totals import sum_prices\n\ndef test_finding():\n    assert sum_prices([1, 2]) == 3\n"
        return {"test": test, "edits": [{"find": "prices[1:]", "replace": "prices"}]}

    bench.add_model("arbiter", judge, "1")
    (defect,) = bench.verify(judge="arbiter", execute=True).scorecard.reviewers[0].confirmed_defects
    assert defect.authority == "execution"
    assert all(f'"path":"shop/totals.py","quote":"{expected_quote}"' in claim for claim in claims)


@pytest.mark.parametrize(
    ("explanation", "expected_count"),
    [
        ("Hale is a Captain in the earlier chapter, and Colonel Hale here.", 1),
        ('Hale is a Captain in the earlier chapter, but "Colonel Hale dined" here.', 1),
        ("Hale is a Captain in the earlier chapter, but not here.", 0),  # `review` would not show it
    ],
)
def test_finding_that_quotes_only_an_earlier_chapter_counts_if_it_cites_this_one(root, explanation, expected_count):
    write_book_key(root)
    _, metrics = run_reviewer(root, {"quote": "Captain Hale came ashore", "explanation": explanation})
    assert (metrics.catch.k, metrics.false_flag.k) == (expected_count, 0)


def test_finding_density_excludes_earlier_chapters(root):
    write_book_key(root)
    _, metrics = run_reviewer(root, {"quote": "dined alone", "explanation": "Slow."})
    assert metrics.findings_per_1000_clean_words == 1000 / len(SECOND_CHAPTER.split())


@pytest.mark.parametrize(("context_window", "has_earlier_chapter"), [(100_000, True), (2_000, False)])
def test_judge_reads_the_earlier_chapters_that_fit_its_window(root, provider, context_window, has_earlier_chapter):
    write_book_key(root)
    settings = f'[models.arbiter]\nmodel = "openai/local"\napi_base = "{provider.url}/v1"\n'
    write_file(root / "bench.toml", f"{settings}context_window = {context_window}\n")
    provider.script = lambda request: judges.answer_cases(request.prompt, lambda _: "no")
    run_reviewer(root, {"quote": "dined alone", "explanation": "Slow."})[0].verify(judge="arbiter")
    prompts = [request.prompt for request in provider.requests if "<flaw>" not in request.prompt]
    assert [FIRST_CHAPTER in prompt for prompt in prompts] == [has_earlier_chapter] * 2
