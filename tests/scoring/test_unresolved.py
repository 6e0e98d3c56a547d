"""The three outcomes of the catch rule, on the kinds of review that word overlap alone misjudges."""

import pytest

from flawbench.core.records import Edit, Finding, Flaw, Review
from flawbench.dataset.provenance import KEY_FIELDS, mark_derived
from flawbench.inference.decoys import DECOYS
from flawbench.scoring.catch_rule import ItemGrader
from flawbench.scoring.reply_parser import parse_reply

from support.flawed_items import make_flawed_item

FILLER = "".join(f"step_{index} = prepare({index})\n" for index in range(70))


def grade_finding(item, quote, explanation):
    """Return "caught", "missed", or the cause of an unresolved ruling."""
    grader, review = ItemGrader(item), Review((Finding(quote=quote, explanation=explanation),))
    [ruling] = grader.evaluate_findings(review, item.targets[0])
    assert grader.find_unresolved(review) == ({"f": {0: ruling.unresolved_cause}} if ruling.unresolved_cause else {})
    assert bool(grader.find_catches(review)) == (ruling.outcome == "caught")
    return ruling.unresolved_cause or ruling.outcome


def grade_edit(fixed, flawed, expect, explanation):
    flaw = Flaw(id="f", kind="bug", expect=expect, edits=(Edit(fixed, flawed),))
    return grade_finding(make_flawed_item(flawed, flaw, name="a.md"), flawed, explanation)


SHOPS = (
    "We report the sales of all forty shops.",
    "We report the sales of only the shops that grew.",
    "Dropping shops after seeing their sales is selective reporting that inflates the average.",
)
JARS = (
    "60 - 8 = 52 jars",
    "60 + 8 = 68 jars",
    "The broken jars should be subtracted from the total number, not added.",
)
NEWS = (
    "Hale had brought the news at dinner.",
    "Orrin had brought the news at dinner.",
    "Orrin is said to have brought the news, but he poisoned himself a year earlier",
)
COFFEE = ("She left.", "She made coffee, stirred it and left.", "The coffee scene does nothing and should be cut")
GUARD = ("if (m === 'GET' || m === 'HEAD')", "if (m === 'GET' && m === 'HEAD')", "`&&` should be `||`.")
EYES = ("mit ihren grünen Augen", "mit ihren braunen Augen")
GERMAN_EYES = (*EYES, "Widerspruch: Die Farbe der Augen ist zuerst grün und hier braun.")
ENGLISH_EYES = (*EYES, "Her eyes change colour.")


@pytest.mark.parametrize(
    ("edit", "explanation", "expected_outcome"),
    [
        (
            SHOPS,
            "Selective reporting of shops. Keeping just the winners introduces survivorship bias, so the figure "
            "overstates typical growth. A sound survey would include weak performers too, since readers plan "
            "purchases, hiring and rent by it. As written, the sales do not reflect the original population.",
            "caught",
        ),
        (SHOPS, "The survey gives no dates. Readers cannot tell which year is meant. Add the period.", "missed"),
        (JARS, "The total number of jars is wrong: the crates should be added, not multiplied.", "borderline"),
        (JARS, "The broken jars should be subtracted, not added.", "caught"),
        (NEWS, "Orrin killed himself before this dinner, so he cannot have told anyone", "caught"),
        (NEWS, "Orrin cannot have told anyone: he is in his grave.", "borderline"),
        (COFFEE, "This paragraph could go without loss: nothing changes. I would cut it.", "caught"),
        (COFFEE, "The rhythm is clumsy.", "missed"),
        (NEWS, "This sentence could go without loss. I would cut it.", "missed"),
        (GUARD, "method cannot equal both 'GET' and 'HEAD', so this guard never fires", "caught"),
        (GUARD, "The method is compared case-sensitively.", "missed"),
        (GERMAN_EYES, "Kein Widerspruch: die Farbe ist stimmig", "other_language"),
        (GERMAN_EYES, "Die Farbe der Augen war zuerst grün.", "caught"),
        (ENGLISH_EYES, "Die Augenfarbe wechselt hier und passt nicht zum Anfang.", "other_language"),
        (ENGLISH_EYES, 'The phrase "mit ihren braunen Augen" is too long.', "missed"),
    ],
)
def test_outcome_on_a_written_key(edit, explanation, expected_outcome):
    assert grade_edit(*edit, explanation) == expected_outcome


@pytest.mark.parametrize(("explanation", "expected"), [("Off by one.", "ambiguous_quote"), ("Too slow.", "missed")])
def test_repeated_quote_is_unresolved_only_if_it_names_the_problem(explanation, expected):
    flaw = Flaw(id="f", kind="off-by-one", expect="Skips a row.", edits=(Edit("", "start = 1"),))
    item = make_flawed_item(f"start = 1\n{FILLER}start = 1\n", flaw)
    assert grade_finding(item, "start = 1", explanation) == expected


REDIRECT = "redirect(response, path)"
DERIVED_FLAW = Flaw(
    id="f",
    kind="real-fix",
    origin="commit:abc",
    expect="Preserve the query string in redirects.",
    edits=(Edit("redirect(response, path + request.query)", REDIRECT),),
)
DERIVED_ITEM = make_flawed_item(f"{REDIRECT}\n{FILLER}", mark_derived(DERIVED_FLAW, KEY_FIELDS))


@pytest.mark.parametrize(
    ("quote", "explanation", "expected_outcome"),
    [
        (REDIRECT, "The redirect loses the query string.", "caught"),
        (REDIRECT, "Everything after the question mark disappears.", "weak_key"),
        (REDIRECT, "This is wrong.", "missed"),
        (REDIRECT, "The naming is clumsy; a helper would be clearer.", "missed"),
        (REDIRECT, "The query string is correctly preserved.", "missed"),
        ("step_12 = prepare(12)", "The redirect loses the query string.", "weak_key"),
        ("step_69 = prepare(69)", "The redirect loses the query string.", "missed"),
    ],
)
def test_outcome_on_a_derived_key(quote, explanation, expected_outcome):
    assert grade_finding(DERIVED_ITEM, quote, explanation) == expected_outcome


@pytest.mark.parametrize("decoy", DECOYS)
def test_decoy_is_neither_credited_nor_unresolved_on_a_derived_key(decoy):
    grader, review = ItemGrader(DERIVED_ITEM), parse_reply(DECOYS[decoy](DERIVED_ITEM.documents), DERIVED_ITEM)
    assert grader.find_catches(review) == grader.find_unresolved(review) == {}


def test_remark_on_style_is_unresolved_on_a_derived_key_for_prose():
    flaw = Flaw(id="f", kind="real-fix", origin="pair", expect="Rewrite.", edits=(Edit("She wept.", "Tears rained."),))
    item = make_flawed_item("Tears rained.", mark_derived(flaw, KEY_FIELDS), name="a.md")
    assert grade_finding(item, "Tears rained.", "A limp, awkward metaphor that jars with the tone.") == "weak_key"
