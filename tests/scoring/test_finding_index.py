from random import Random

from flawbench.core.records import Document, Finding
from flawbench.dataset.items import make_item
from flawbench.scoring import equivalence
from flawbench.scoring.equivalence import MIN_FLAG_SIMILARITY, find_equivalent
from flawbench.scoring.finding_index import FindingIndex
from flawbench.scoring.quote_location import QuoteLocator

WORDS = ["lamp", "amber", "harbour", "ledger", "winter", "not", "sister"]


def create_locator(lines):
    return QuoteLocator(make_item("text.md", [Document("text.md", "\n".join(lines))]))


def test_a_lookup_equals_a_linear_search_in_insertion_order():
    random = Random(1)
    lines = [f"Sentence {number} of the chapter ends at marker {number * 7}." for number in range(20)]
    locators, text = [create_locator(lines), create_locator(lines[::-1])], "\n".join(lines)
    index, entries, match_count = FindingIndex(MIN_FLAG_SIMILARITY), [], 0
    for number in range(250):
        start = random.randrange(0, len(text), 32)
        quote = random.choice([text[start : start + random.choice([32, 64, 300])], "", " ", "zzz", " zzz "])
        explanation = random.choice([" ", "  "]).join(random.sample(WORDS, 3))
        finding = Finding(quote=quote, line=random.choice([None, 3, 4, 999]), explanation=explanation)
        groups, locator = random.sample("abc", random.randint(1, 2)), random.choice(locators)
        candidates = [(other, value) for group, other, value in entries if group in groups]
        expected = find_equivalent(finding, candidates, locator, MIN_FLAG_SIMILARITY)
        assert index.find_value(groups, finding, locator) == expected
        match_count += expected is not None
        entries.append((groups[0], finding, number))
        index.add_entry(*entries[-1])
    assert 50 < match_count < 240


def test_a_lookup_compares_only_entries_near_the_finding(monkeypatch):
    lines = [f"Sentence {number} of the chapter ends at marker {number * 7}." for number in range(300)]
    index, compared = FindingIndex(MIN_FLAG_SIMILARITY), []
    for line in lines:
        index.add_entry("group", Finding(quote=line, explanation="The lamp is amber."), line)
    monkeypatch.setattr(equivalence, "compute_equivalence", lambda _, other, __: compared.append(other) or 0)
    index.find_value(["group"], Finding(quote=lines[150], explanation="An amber lamp."), create_locator(lines))
    assert 0 < len(compared) < 10
