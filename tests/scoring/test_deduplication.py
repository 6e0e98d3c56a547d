from flawbench.core.records import Document, Finding
from flawbench.dataset.items import make_item
from flawbench.scoring.deduplication import (
    compute_duplicate_score,
    group_duplicates,
    make_located_finding,
    match_duplicates,
    relocate_finding,
)
from flawbench.scoring.quote_location import QuoteLocator

from support import sample_bench

TEXT = sample_bench.make_chapter("Mara").replace("her green eyes", "her brown eyes")
FINDING = Finding(quote="narrowed her brown eyes", explanation="Her eye colour changes from green to brown.")
REWORDED_FINDING = Finding(
    quote="her brown eyes against the glare", explanation="Mara's eyes were green earlier, not brown."
)


def make_locator(text=TEXT, name="mara.md"):
    return QuoteLocator(make_item(name, [Document(name, text)]))


def is_duplicate(first, second):
    return bool(
        compute_duplicate_score(
            make_located_finding(first, make_locator()), make_located_finding(second, make_locator())
        )
    )


def test_reworded_finding_is_a_duplicate():
    assert is_duplicate(FINDING, REWORDED_FINDING)


def test_different_problem_or_location_is_not_a_duplicate():
    assert not is_duplicate(FINDING, Finding(quote=FINDING.quote, explanation="Narrowing against a glare is a cliché."))
    assert not is_duplicate(FINDING, Finding(quote="the bolt was still shot", explanation=FINDING.explanation))


def test_finding_is_matched_after_its_passage_is_edited():
    revised_locator = make_locator(TEXT.replace("narrowed her brown eyes", "shaded her tired brown eyes"))
    repeated_finding = Finding(quote="shaded her tired brown eyes", explanation=REWORDED_FINDING.explanation)
    assert match_duplicates(
        [relocate_finding(FINDING, revised_locator)], [make_located_finding(repeated_finding, revised_locator)]
    ) == {0: 0}


def test_line_only_finding_is_matched_after_its_line_moves():
    explanation = "Undefined name `total`"
    original = make_located_finding(Finding(line=1, explanation=explanation), make_locator("print(total)\n", "a.py"))
    revised_locator = make_locator("use(total)\n" + "pass\n" * 60 + "print(total)\n", "a.py")
    current_findings = [
        make_located_finding(Finding(line=line, explanation=explanation), revised_locator) for line in (1, 62)
    ]
    assert match_duplicates([relocate_finding(original.finding, revised_locator)], current_findings) == {1: 0}


def test_same_explanation_on_adjacent_lines_forms_two_groups():
    locator = make_locator("print(total)\nuse(total)\n", "a.py")
    findings = [
        make_located_finding(Finding(line=line, explanation="Undefined name `total`"), locator)
        for line in (1, 2, 2, 1, 1)
    ]
    assert group_duplicates(findings, "aabbb") == [[0, 3, 4], [1, 2]]
