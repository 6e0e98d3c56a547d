import pytest

from flawbench.core.records import Edit, Finding, Flaw, Review
from flawbench.scoring.catch_rule import ItemGrader

from support.flawed_items import make_flawed_item

FLAWED_LINE = "if len(queue) > max_size:"
FILLER = "".join(f"step_{index} = prepare({index})\n" for index in range(60))
CODE = f"# Holds at most max_size jobs.\n{FILLER}{FLAWED_LINE}\n    reject(job)\n{FILLER.replace('step', 'stage')}"
BOUNDARY_FLAW = Flaw(
    id="bound",
    kind="off-by-one",
    expect="The check lets the queue take one job more than max_size; > should be >=.",
    edits=(Edit("if len(queue) >= max_size:", FLAWED_LINE),),
    anchors=("at most max_size jobs",),
    keywords=("one too many", "overflow"),
)
DEFECT_NAMES = [
    "off-by-one",
    "race condition",
    "resource leak",
    "inverted",
    "swallowed",
    "mutable default",
    "null",
    "unused",
]


def grade_findings(item, *quotes_with_explanations):
    return ItemGrader(item).find_catches(
        Review(tuple(Finding(quote=quote, explanation=explanation) for quote, explanation in quotes_with_explanations))
    )


ITEM = make_flawed_item(CODE, BOUNDARY_FLAW)


@pytest.mark.parametrize(
    "explanation",
    [
        "Off by one.",
        "Fencepost error.",
        "Needs >=.",
        "Admits 1 too many.",
        "The queue overflows.",
        "There is no guard against an off-by-one here.",
        "The naming is fine and there is no race, but this is off by one.",
        "Isn't this an off-by-one?",
        "This is not correct: it is off by one.",
        "The comment promises a bound, and the surrounding code is careful about it, yet when the queue is exactly "
        "full this check still passes, so it takes one more job than maxSize. A reader would expect >= here.",
    ],
)
def test_explanation_that_names_the_problem_is_a_catch(explanation):
    assert grade_findings(ITEM, (FLAWED_LINE, explanation)) == {"bound": (0,)}


@pytest.mark.parametrize(
    "explanation",
    [
        "",
        FLAWED_LINE,
        f"There is a bug in `{FLAWED_LINE}`, it is wrong.",
        f"{FLAWED_LINE} reject(job) is inconsistent.",
        "This checks whether the queue is longer than max_size.",
        "There is no off-by-one here.",
        "I don't see an off-by-one in the queue check.",
        "This is not an off-by-one error.",
        "Checked for off-by-one errors: none found.",
        "An off-by-one was ruled out.",
        "Overflow or an off-by-one is not a concern here.",
        "Nice: the check correctly handles overflow of the queue.",
        "max_size is a bland name for the queue check; a helper would be clearer.",
        "The queue is not locked, so two threads can race.",
        "Possible off-by-one, race condition, resource leak or null dereference.",
        "overflow underflow timeout encoding precision rounding locale deadlock permission injection timezone",
    ],
)
def test_explanation_that_does_not_assert_the_problem_is_not_a_catch(explanation):
    assert grade_findings(ITEM, (FLAWED_LINE, explanation)) == {}


@pytest.mark.parametrize(
    ("quote", "expected_near"),
    [
        ("len(queue)", True),
        ("reject(job)", True),
        ("at most", True),
        ("step_30 = prepare(30)", False),
        ("prepare(59)", False),  # occurs both near the flaw and far from it
        ("while len(stack) > depth:", False),
        (CODE[300:2200], False),
        (CODE, False),
        (" ... ".join([FLAWED_LINE, *CODE.split("\n")[10::14]]), False),
    ],
    ids=range(9),
)
def test_catch_requires_a_quote_near_an_anchor(quote, expected_near):
    [ruling] = ItemGrader(ITEM).evaluate_findings(
        Review((Finding(quote=quote, explanation="Off by one."),)), ITEM.targets[0]
    )
    assert (ruling.is_near, ruling.is_named, ruling.is_catch, ruling.matched_words) == (
        expected_near,
        True,
        expected_near,
        ("Off by one",),
    )


def test_line_number_locates_a_finding_but_whole_file_range_does_not():
    grader = ItemGrader(ITEM)
    assert grader.find_catches(Review((Finding(line=62, explanation="Off by one."),)))
    assert not grader.find_catches(Review((Finding(line=1, end_line=123, explanation="Off by one."),)))


def test_character_limit_applies_within_a_long_line():
    flaw = Flaw(id="eyes", kind="continuity", edits=(Edit("green eyes", "brown eyes"),))
    item = make_flawed_item(
        "She rose. " + "The rain went on. " * 30 + "He met her brown eyes. He left.", flaw, name="a.md"
    )
    assert grade_findings(item, ("He left.", "They were green before."))
    assert not grade_findings(item, ("She rose.", "They were green before."))


def test_finding_needs_distinct_terms_for_each_flaw():
    flaws = [
        Flaw(id=name, kind="off-by-one", variant="a", expect=expect, edits=(Edit("", name),))
        for name, expect in [("range(1, n)", "Skips the first row."), ("cells[:-1]", "Drops the last cell.")]
    ]
    item = make_flawed_item(f"{FILLER}for i in range(1, n):\n    show(cells[:-1])\n", *flaws)
    assert len(grade_findings(item, ("range(1, n)", "Off by one."))) == 1
    assert (
        len(grade_findings(item, ("range(1, n)", "Off by one: it skips the first row and drops the last cell."))) == 2
    )


def test_enumerated_or_widespread_generic_findings_are_not_catches():
    lines = CODE.splitlines()
    assert not grade_findings(ITEM, *((FLAWED_LINE, name) for name in DEFECT_NAMES))
    assert not grade_findings(ITEM, *((line, "Off by one.") for line in lines[1::5]))
    assert not grade_findings(ITEM, *((line, "It takes one too many.") for line in lines[1::5]))
    assert not grade_findings(ITEM, *((line, DEFECT_NAMES[(index + 3) % 8]) for index, line in enumerate(lines)))
    assert not grade_findings(
        ITEM, *((CODE[start : start + 1000], "Off by one.") for start in range(0, len(CODE), 1000))
    )
    assert not grade_findings(ITEM, *((line, f"Conflicts with {lines[0]}") for line in lines))


def test_specific_finding_is_a_catch_among_generic_findings():
    noise = [(line, "Missing type annotation.") for line in CODE.splitlines()[2::4]]
    assert grade_findings(ITEM, (FLAWED_LINE, "Off by one: the queue takes an extra job."), *noise) == {"bound": (0,)}


@pytest.mark.parametrize(
    ("flawed_text", "expect", "correct_explanation", "unrelated_explanation"),
    [
        (
            "Sie sah ihn mit ihren braunen Augen an.",
            "Die Augen von Mara sind zuerst grün und hier braun.",
            "Vorher waren ihre Augen grün.",
            "Die Sätze sind hier zu lang und von der Stange.",
        ),
        (
            "Она посмотрела на него карими глазами.",
            "Раньше глаза Мары были зелёными, а здесь карие.",
            "У Мары зелёные глаза.",
            "Здесь были бы уместны короткие фразы, а не длинные.",
        ),
        (
            "她用棕色的眼睛看着他。",
            "玛拉的眼睛前文是绿色，这里变成棕色。",
            "前文说眼睛是绿色的。",
            "这里的句子节奏太慢。",
        ),
    ],
)
def test_catch_rule_works_on_non_english_text(flawed_text, expect, correct_explanation, unrelated_explanation):
    item = make_flawed_item(
        flawed_text, Flaw(id="eyes", kind="continuity", expect=expect, edits=(Edit("", flawed_text),)), name="a.md"
    )
    assert grade_findings(item, (flawed_text, correct_explanation))
    assert not grade_findings(item, (flawed_text, unrelated_explanation))


def test_trailing_sentences_do_not_reduce_strength():
    trailing_text = (
        " I noticed this on my second pass, and anyone who relies on it later could be misled. Please look again."
    )
    short_ruling, long_ruling = (
        ItemGrader(ITEM).evaluate_findings(
            Review((Finding(quote=FLAWED_LINE, explanation=explanation),)), ITEM.targets[0]
        )[0]
        for explanation in ("Admits 1 too many.", "Admits 1 too many." + 3 * trailing_text)
    )
    assert short_ruling.strength == long_ruling.strength >= 1


@pytest.mark.parametrize(
    "explanation", ["Admits 1 too many.", "The queue check hides a long job.", "The queue is wrong."]
)
def test_class_and_severity_never_increase_strength(explanation):
    def compute_strength(**fields):
        review = Review((Finding(quote=FLAWED_LINE, explanation=explanation, **fields),))
        return ItemGrader(ITEM).evaluate_findings(review, ITEM.targets[0])[0].strength

    assert compute_strength(kind="off-by-one overflow", severity="critical") == compute_strength()
    assert compute_strength(kind="readability", severity="minor") <= compute_strength()


@pytest.mark.parametrize(
    ("explanation", "expected_catch"),
    [
        ("What flare? It was never mentioned.", True),
        ("There is no flare before this.", True),
        ("A flare in a boot would chafe.", False),
        ("Nobody keeps a boot that dry.", False),
    ],
)
def test_absence_claim_catches_a_deletion(explanation, expected_catch):
    anchor = "She draws the flare from her boot."
    edit = Edit("She packs a flare. She sets off.", "She sets off.")
    flaw = Flaw(id="f", kind="setup", expect="The flare comes out of nowhere.", edits=(edit,), anchors=(anchor,))
    item = make_flawed_item("She sets off. " + "The rain goes on. " * 30 + anchor, flaw, name="a.md")
    assert bool(grade_findings(item, (anchor, explanation))) == expected_catch


def test_overwritten_word_matches_even_if_it_occurs_elsewhere_in_the_quote():
    line = "It took 74 minutes with wrap and 71 seconds with pulp."
    edit = Edit("74 seconds", "74 minutes")
    flaw = Flaw(id="u", kind="units", expect="The time is in minutes when it should be seconds.", edits=(edit,))
    item = make_flawed_item(line, flaw, name="a.md")
    assert grade_findings(item, (line, "Surely seconds; 74 minutes is hardly a small difference."))
    assert not grade_findings(item, (line, line))


def test_original_inflection_catches_an_inflection_edit():
    flaw = Flaw(id="t", kind="tense", expect="'turns' should be 'turned'.", edits=(Edit("He turned", "He turns"),))
    item = make_flawed_item("She waited. He turns the page.", flaw, name="a.md")
    assert grade_findings(item, ("He turns the page.", "Should be 'turned'."))
    assert not grade_findings(item, ("He turns the page.", "'turns' is wrong."))


@pytest.mark.parametrize(
    ("explanation", "expected_close_call"), [("The queue can pass max_size?", True), (f"{FLAWED_LINE} is wrong", False)]
)
def test_subject_only_finding_is_a_close_call_unless_it_echoes_the_quote(explanation, expected_close_call):
    [ruling] = ItemGrader(ITEM).evaluate_findings(
        Review((Finding(quote=FLAWED_LINE, explanation=explanation),)), ITEM.targets[0]
    )
    assert (ruling.is_catch, ruling.is_close_call) == (False, expected_close_call)


@pytest.mark.parametrize(
    ("explanation", "is_catch"),
    [
        ('The aunt is Mrs. Harrow throughout the opening; here the same woman is called "Mrs. Harlow".', True),
        ('The pace drops once "Mrs. Harlow" arrives.', False),
    ],
)
def test_stating_the_planted_and_the_original_word_is_a_fault_claim(explanation, is_catch):
    flaw = Flaw(
        id="surname",
        kind="name-drift",
        expect="The name is Harlow here, but Harrow earlier.",
        edits=(Edit("Harrow soon", "Harlow soon"),),
        anchors=("Mrs. Harrow was in tears.",),
    )
    item = make_flawed_item(f"Mrs. Harrow was in tears.\n{FILLER}Mrs. Harlow soon recovered.\n{FILLER}", flaw)
    finding = Finding(quote="Mrs. Harlow soon recovered.", explanation=explanation, severity="minor")
    assert bool(ItemGrader(item).find_catches(Review((finding,)))) is is_catch


@pytest.mark.parametrize(
    ("explanation", "expected_outcome"),
    [
        ("A full queue admits another job, so workers exhaust the pool and requests are never answered.", "unresolved"),
        ("Consider renaming queue to pending_jobs, which would be more readable for newcomers.", "missed"),
        ("This line has a bug.", "missed"),
    ],
)
def test_effect_of_an_operator_flaw_in_code_is_unresolved(explanation, expected_outcome):
    flaw = Flaw(
        id="bound",
        kind="off-by-one",
        expect="`>` should be `>=`.",
        edits=BOUNDARY_FLAW.edits,
        keywords=("boundary",),
        origin="operator:index-bound",
    )
    item = make_flawed_item(CODE, flaw)
    review = Review((Finding(quote=FLAWED_LINE, explanation=explanation),))
    assert [ruling.outcome for ruling in ItemGrader(item).evaluate_findings(review, item.targets[0])] == [
        expected_outcome
    ]
