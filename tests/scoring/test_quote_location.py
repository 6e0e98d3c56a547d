import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flawbench.core.records import Document, Finding, Span
from flawbench.dataset.items import make_item
from flawbench.scoring.quote_location import QuoteLocator

STORY = """\
“It’s a ﬁne morning,” said Mara — and she **never** looked back at the
harbour, where the _Petrel_ lay rotting.

> The fare was 12.50 a head, and the café shut at noon.

Tom counted the barrels twice before he signed for them.
港の灯台は三年前から消えたままだった。誰もその理由を知らない。
"""
CODE = """\
def first(items, limit):
    if len(items) >= limit:
        return None
    total = price * 100
    return total

def second(items):
    if not items:
        return None
    return items[0] - offset
"""
LONG_PASSAGE = "one payment of $45,000, which the board fully expects to be recovered in six months"
deterministic = settings(derandomize=True, database=None, deadline=None, max_examples=100)


def make_locator(text, name="story.md"):
    return QuoteLocator(make_item(name, [Document(name, text)]))


def find_matched_texts(text, quote="", explanation="", **location_fields):
    spans = make_locator(text, "a.py" if text is CODE else "a.md").locate_finding(
        Finding(quote=quote, explanation=explanation, **location_fields)
    )
    return [text[start:end] for start, end in spans]


@pytest.mark.parametrize(
    ("quote", "expected_texts"),
    [
        ('"It\'s a fine morning," said Mara - and', ["It’s a ﬁne morning,” said Mara — and"]),
        (
            "never looked back at the harbour, where the Petrel",
            ["never** looked back at the\nharbour, where the _Petrel"],
        ),
        ("THE CAFE SHUT", ["the café shut"]),
        ("said Mara ... lay rotting", ["said Mara", "lay rotting"]),
        ("said Mara […] lay rotting", ["said Mara", "lay rotting"]),
        ("Tom counted / The fare was", ["The fare was", "Tom counted"]),
        ('"lay rotting" but later "signed for them"', ["lay rotting", "signed for them"]),
        ("Line 6: Tom counted the barrels", ["Tom counted the barrels"]),
        ("灯台は三年前から 消えたまま", ["灯台は三年前から消えたまま"]),
        ("港の灯台……理由を知らない", ["港の灯台", "理由を知らない"]),
    ],
)
def test_prose_quote_matches_despite_typography(quote, expected_texts):
    assert find_matched_texts(STORY, quote) == expected_texts


@pytest.mark.parametrize(
    ("quote", "expected_substring"),
    [
        ("Tom counted the barels twice before he signd for them", "the barrels twice"),
        ("Tom counted the casks twice before signing for them", "twice before"),
        ("港の灯台は三年前から消えていたままだった", "三年前から"),
    ],
)
def test_quote_with_typos_matches(quote, expected_substring):
    assert expected_substring in "".join(find_matched_texts(STORY, quote))


@pytest.mark.parametrize(
    ("quote", "expected_texts"),
    [
        ("one payment of $45,000, recovered in six months", [LONG_PASSAGE]),
        ("one payment of $45,000, and recovered in 6 months", []),
        ("one payment of $54,000, recovered in six months", []),
        ("six months recovered the payment moulds need", []),
    ],
)
def test_abridged_quote_must_preserve_word_order_and_numbers(quote, expected_texts):
    assert find_matched_texts(f"{STORY}Moulds need {LONG_PASSAGE}.", quote) == expected_texts


@pytest.mark.parametrize(
    "prefix", ["", "2: ", "2 | ", "  2\t", "L2: ", "a.py:2: ", "+ ", "-    ", "> ", "`", "```python\n"]
)
def test_code_quote_matches_despite_line_prefix(prefix):
    assert "len(items) >= limit" in "".join(find_matched_texts(CODE, f"{prefix}if len(items)>=limit:"))


@pytest.mark.parametrize(
    ("text", "quote"),
    [
        (STORY, "The lighthouse keeper was asleep in the harbour."),
        (STORY, "The fare was 1250 a head"),
        (STORY, "The fare was 13.50 a head, and the café"),
        (STORY, "arrel"),
        (STORY, "..."),
        (CODE, "if len(items) > limit:"),
        (CODE, "total = price * 10"),
        (CODE, "return items[0] + offset"),
    ],
)
def test_quote_with_invented_words_digits_or_operators_does_not_match(text, quote):
    assert find_matched_texts(text, quote) == []


def test_repeated_line_is_disambiguated_by_line_function_or_other_passage():
    def find_start_lines(quote="return None", explanation="", **location_fields):
        finding = Finding(quote=quote, explanation=explanation, **location_fields)
        return [CODE.count("\n", 0, span.start) + 1 for span in make_locator(CODE, "a.py").locate_finding(finding)]

    assert find_start_lines() == [3, 9]
    assert (
        find_start_lines(line=8)
        == find_start_lines("9: return None")
        == find_start_lines(explanation="second() hides it")
        == [9]
    )
    assert find_start_lines("def second ... return None") == [7, 9]


def test_line_number_is_used_only_without_a_quote():
    assert find_matched_texts(CODE, line=4, end_line=5, file="/tmp/x/a.py") == [
        "    total = price * 100\n    return total"
    ]
    assert find_matched_texts(CODE, "price * 100", line=9) == ["price * 100"]
    assert find_matched_texts(CODE, line=99) == find_matched_texts(CODE, line=4, file="other.py") == []


def test_line_number_is_relative_to_the_named_document():
    item = make_item("a.py", [Document("a.py", "one\ntwo\n"), Document("b.py", "three\nfour\n")])
    [(start, end)] = QuoteLocator(item).locate_finding(Finding(explanation="", file="b.py", line=2))
    assert item.text[start:end] == "four"


word_lists = st.lists(st.text("abcdeéßﬁ港", min_size=2, max_size=7), min_size=4, max_size=30)


@deterministic
@given(word_lists, st.data(), st.integers(10, 60), st.sampled_from([str, str.upper, "“{}”".format, "**{}**".format]))
def test_any_word_sequence_matches_after_rewrapping_and_restyling(words, data, width, restyle):
    start_index = data.draw(st.integers(0, len(words) - 3))
    quoted_words = words[start_index : data.draw(st.integers(start_index + 3, len(words)))]
    words = [*words[:start_index], "from", *quoted_words, "to", *words[start_index + len(quoted_words) :]]
    text, quote = textwrap.fill(" ".join(words), width), " ".join(["from", *quoted_words, "to"])
    start = text.index("from")
    assert make_locator(text).locate_finding(Finding(quote=restyle(quote), explanation="")) == (
        Span(start, start + len(quote)),
    )


@deterministic
@given(st.integers(0, 10**6), st.integers(0, 10**6), st.permutations(["<", "<=", ">", ">=", "==", "!=", "+", "-"]))
def test_quote_with_different_number_or_operator_does_not_match(number, other_number, operators):
    format_line = "result = check(the_measured_value {} {}, strict)".format
    locator = make_locator(f"start()\n{format_line(operators[0], number)}\nfinish()\n", "a.py")
    assert not locator.locate_finding(Finding(quote=format_line(operators[1], number), explanation=""))
    assert bool(locator.locate_finding(Finding(quote=format_line(operators[0], other_number), explanation=""))) == (
        number == other_number
    )


@deterministic
@given(st.text(), st.text(), st.none() | st.integers(-2, 9), st.sampled_from(["a.md", "a.py"]), st.slices(30))
def test_spans_are_within_text_bounds(text, noise, line, name, quote_slice):
    spans = make_locator(text, name).locate_finding(Finding(quote=text[quote_slice] + noise, line=line, explanation=""))
    assert all(0 <= start <= end <= len(text) for start, end in spans)


PAPER = r"""The tank drains when α ≤ β × γ holds.

We train on \(32\times 32\) images with \(\mathcal{L}=\frac{1}{N}\sum_{i}\|\mathbf{x}_{i}\|^{2}\tag{4}\) as the loss.

The eﬃcient variant scores 0 _._ 75 on [the benchmark](#page-3-0) in 10<sup>6</sup> steps.
"""


@pytest.mark.parametrize(
    ("quote", "expected_substring"),
    [
        (r"when $\alpha \leq \beta \times \gamma$ holds", "α ≤ β"),
        ("when alpha <= beta * gamma holds", "α ≤ β"),
        ("32x32 images", "images"),
        ("with L = (1/N) ∑_i ‖x_i‖² as the loss", "frac"),
        ("The efficient variant scores 0.75", "eﬃcient"),
        ("the benchmark in 10^6 steps", "steps"),
    ],
)
def test_formula_matches_in_any_notation(quote, expected_substring):
    assert expected_substring in "".join(find_matched_texts(PAPER, quote))


@pytest.mark.parametrize(
    "quote", [r"when $\alpha \geq \beta \times \gamma$ holds", "variant scores 0.57", "3232 images"]
)
def test_formula_with_another_relation_or_number_does_not_match(quote):
    assert find_matched_texts(PAPER, quote) == []


def test_repeated_line_is_disambiguated_by_cited_code():
    text = CODE.replace("def second", "# padding\n" * 20 + "def second")
    finding = Finding(quote="return None", explanation="The `if not items` branch hides the error.")
    assert make_locator(text, "a.py").locate_finding(finding) == (
        Span(start := text.rindex("return None"), start + 11),
    )
