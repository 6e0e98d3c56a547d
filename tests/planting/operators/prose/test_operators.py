import re
from pathlib import Path
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flawbench.core.files import decode_file
from flawbench.core.records import Document, Finding, KeyFile, Review
from flawbench.dataset.edits import apply_splices
from flawbench.dataset.items import build_items
from flawbench.planting.operators.base import build_flaw
from flawbench.planting.operators.prose import OPERATORS, propose_flaws, propose_placebo
from flawbench.planting.operators.prose.parsed import ParsedDocument
from flawbench.scoring.catch_rule import ItemGrader
from flawbench.scoring.keyword_matching import find_weak_keywords

SAMPLES = {
    path.name: Document(path.name, path.read_text(encoding="utf-8"))
    for path in sorted((Path(__file__).parent / "samples").iterdir())
}


def build_variants(document, flaws):
    errors = []
    key_file = KeyFile(path="key.toml", source=document.name, flaws=tuple(flaws))
    built_items = build_items([key_file], lambda path: decode_file(document.text.encode(), path), True, errors)
    assert not errors
    return [built_item.item for built_item in built_items if not built_item.item.control]


def generate_proposals(document, operators=OPERATORS, seeds=(1,)):
    parsed_document = ParsedDocument(document)
    return [
        proposal
        for seed in seeds
        for operator in operators
        for proposal in operator.iter_proposals(parsed_document, Random(seed))
    ]


def generate_edited_texts(document, operators=OPERATORS, seeds=(1,)):
    return [
        apply_splices(document.text, proposal.changes) for proposal in generate_proposals(document, operators, seeds)
    ]


@pytest.mark.parametrize(
    ("operator", "example"),
    [
        pytest.param(operator, example, id=f"{operator.id}-{index}")
        for operator in OPERATORS
        for index, example in enumerate(operator.examples)
    ],
)
def test_operator_output_matches_example(operator, example):
    edited_texts = generate_edited_texts(Document(example.filename, example.before), [operator], range(30))
    assert example.before not in edited_texts
    if example.after is None:
        assert not edited_texts
    else:
        assert example.after in edited_texts


@pytest.mark.parametrize("name", SAMPLES)
def test_every_flaw_builds_with_anchors_and_no_weak_keywords(name):
    for seed in range(5):
        flaws = propose_flaws(SAMPLES[name], Random(seed)).flaws
        assert len(flaws) >= 5
        for item in build_variants(SAMPLES[name], flaws):
            (target,) = item.targets
            assert target.anchors and target.flaw.expect and target.flaw.keywords
            assert not find_weak_keywords(target.flaw)


def test_flaws_are_deterministic_per_seed_and_respect_limit():
    flaws, same_seed_flaws, other_seed_flaws = (
        propose_flaws(SAMPLES["lease.txt"], Random(seed), 4).flaws for seed in (1, 1, 2)
    )
    assert flaws == same_seed_flaws != other_seed_flaws
    assert len({flaw.kind for flaw in flaws}) == 4


@pytest.mark.parametrize("name", ["allotment.txt", "lease.txt", "wells.tex"])
def test_edits_preserve_hard_wrapping(name):
    max_line_length = max(map(len, SAMPLES[name].text.split("\n")))
    for edited_text in generate_edited_texts(SAMPLES[name]):
        assert max(map(len, edited_text.split("\n"))) <= max_line_length
        assert "\n\n\n" not in edited_text and " \n" not in edited_text


def test_edits_preserve_table_alignment():
    for edited_text in generate_edited_texts(SAMPLES["quarter.md"]):
        assert len({len(line) for line in edited_text.split("\n") if line.startswith("|")}) == 1


def test_edits_preserve_latex_commands_and_comments():
    markup = re.compile(r"\\[a-z]+|(?<!\\)%.*|\$y.*\$")
    for edited_text in generate_edited_texts(SAMPLES["wells.tex"]):
        assert markup.findall(edited_text) == markup.findall(SAMPLES["wells.tex"].text)


def test_edits_preserve_indefinite_article_agreement():
    text = "The Tenant has an 8-day grace period. Interest runs after the 8-day grace period, a 30-day month aside."
    text += " The Buyer has a notice period of 6 days, and shall give a 6-day notice. The 6-day notice period is firm."
    edited_texts = generate_edited_texts(Document("lease.txt", text), seeds=range(30))
    assert edited_texts
    assert not [edited_text for edited_text in edited_texts if re.search(r"\ba 8|\ban [^8]", edited_text)]


def test_code_blocks_are_not_edited():
    text = "The pool has 125 workers.\n\n```\nThe pool has 125 workers.\n```\n\nRun this::\n\n    The 125 workers.\n"
    assert not generate_edited_texts(Document("notes.md", text))


@pytest.mark.parametrize(
    "text",
    [
        "Anna ging am Montag in die Stadt, was Peter nicht wusste. Anna kaufte 125 Äpfel für 350 Euro.\n\n"
        "Am Abend fragte Peter, wo Anna die 125 Äpfel gelassen habe, und Anna lachte nur darüber.\n",
        "Maria me dijo que no he visto nada. Yo he llamado a Maria y me ha dicho que me espera en la plaza.\n\n"
        "Cuando he llegado, Maria ya no estaba, y me he sentado solo en el banco de la iglesia.\n",
        "1. Objet\n\n1.1 Le locataire paie un loyer de €900, un dépôt de €1800 et €45 de frais, selon l'article 1.2."
        "\n\n1.2 Le bailleur remet les clés au locataire le jour de la signature du présent contrat.\n",
        "租户应支付押金 $500，租金 $900，以及管理费 $40。房东应在合同结束后退还押金，并提供书面的结算说明。" * 3,
    ],
    ids=["German", "Spanish", "French", "Chinese"],
)
def test_non_english_document_is_declined_with_reason(text):
    result = propose_flaws(Document("text.txt", text), Random(1))
    assert not result.flaws and not propose_placebo(Document("text.txt", text), Random(1))
    assert all("English" in requirement for requirement in result.declined.values())


FUZZ_FRAGMENTS = [
    *"\n|#*_`\"'“”\\%$£().,:-&{}İß²٣",
    *["\n\n", " ", " ", "0", "1.", "1.1", "00", "(a) ", "twenty", "hundred", " and ", " the ", "total ", " days"],
    *["Section 1.1", "Table 1:", "31 June 2025", '"Fee" means ', "Mr. Hale ", "She walked ", " shall ", "ſix", " of "],
]


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(
    st.sampled_from(list(SAMPLES.values())),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 30), st.sampled_from(FUZZ_FRAGMENTS)), max_size=25),
    st.integers(0, 99),
)
def test_fuzzed_document_yields_applicable_edits(document, mutations, seed):
    text = document.text
    for relative_offset, length, fragment in mutations:
        offset = int(relative_offset * len(text))
        text = text[:offset] + fragment + text[offset + length :]
    fuzzed_document = Document(document.name, text)
    edits = [edit for flaw in propose_flaws(fuzzed_document, Random(seed)).flaws for edit in flaw.edits]
    for edit in [*edits, *propose_placebo(fuzzed_document, Random(seed))]:
        assert text.count(edit.find) == 1 and edit.find != edit.replace


@pytest.mark.parametrize("text", ["", " \n", "7", "# Title\n"])
def test_empty_or_trivial_document_yields_no_flaws(text):
    assert not propose_flaws(Document("a.md", text), Random(1)).flaws


# By operator id: correct explanations of the first example's flaw, phrased independently of the answer key.
CORRECT_EXPLANATIONS = {
    "words-against-numerals": [
        "Thirty in words but 60 in figures; it is unclear which deadline applies.",
        "The spelled-out number does not match the numeral in parentheses.",
    ],
    "repeated-amount": [
        "The deposit was set at £500 in the previous sentence, not £700.",
        "Inconsistent deposit amount: 500 vs 700.",
    ],
    "repeated-period": [
        "The cure period is 30 days, yet it is referred to as 60 days.",
        "The length of the cure period is inconsistent (30 vs 60).",
    ],
    "repeated-date": [
        "The start date was given as 1 March; here it is 1 May.",
        "Two different start dates are stated.",
    ],
    "period-against-dates": [
        "3 March to 27 April is eight weeks, not six.",
        "The stated duration does not match the date range.",
    ],
    "changed-unit": ["It was 40 mg before; 40 g is a thousand times more.", "Wrong unit: grams instead of milligrams."],
    "changed-currency": ["The key is priced in euros while the rest is in sterling.", "Currency symbol should be £."],
    "broken-total": ["300 + 200 is 500, not 700.", "The rows do not sum to the stated total."],
    "broken-percentage": ["80 of 200 is 40%, not 60%.", "The percentage does not match the counts given."],
    "dangling-reference": [
        "There is no clause 1.4; presumably 1.2 is meant.",
        "Broken cross-reference to a non-existent clause.",
    ],
    "dangling-label": [
        "No label sec:cost is defined; it should be sec:costs.",
        "Undefined reference, which prints ??.",
    ],
    "misdirected-reference": [
        "Disputes is clause 1.2; 2.1 is about the length of the term.",
        "The cross-reference points to the wrong clause.",
    ],
    "deleted-clause": [
        "Clause 1.2 is referenced but missing from the agreement.",
        "This refers to a clause that does not exist.",
    ],
    "skipped-item": ["The list goes (a), (b), (d), skipping (c).", "Gap in the enumeration: an item is missing."],
    "deleted-definition": ["Batch is capitalised but never defined.", "No definition of Batch appears in clause 1."],
    "term-drift": [
        "Review Window is not defined; presumably Review Period is meant.",
        "Inconsistent terminology: elsewhere it is the Review Period.",
    ],
    "wrong-party": ["The Buyer cannot pay itself; this should be the Seller.", "The wrong party is named as payee."],
    "name-drift": ["He is Walton everywhere else.", "The character's surname is spelled inconsistently."],
    "title-drift": [
        "She is Miss Hale before and after, but Mrs. here.",
        "Her honorific changes, as if she had married.",
    ],
    "changed-kinship": [
        "He is her father in the sentences either side, not her uncle.",
        "The family relationship is inconsistent.",
    ],
    "changed-attribute": ["The towel was green a moment ago.", "The towel changes color."],
    "changed-age": ["She was nineteen just before; now she is sixteen.", "Her age is inconsistent."],
    "changed-duration": ["Earlier it took nine days, now six.", "The duration contradicts the one given earlier."],
    "changed-count": ["She has four sons, not six.", "The number of sons changes."],
    "changed-day": ["He said Friday, but she echoes Sunday.", "The day of the week is inconsistent."],
    "repeated-passage": [
        "This sentence is duplicated from the first paragraph.",
        "Exact repetition of an earlier line.",
    ],
    "point-of-view-slip": ["Sudden switch to first person.", "POV slip: this should be 'She'."],
    "deleted-setup": [
        "The brass key has not been mentioned before; where did she get it?",
        "The key appears from nowhere, with no earlier setup.",
    ],
}


@pytest.mark.parametrize("operator", OPERATORS, ids=lambda operator: operator.id)
def test_paraphrased_finding_catches_flaw_and_generic_finding_does_not(operator):
    example = operator.examples[0]
    document = Document(example.filename, example.before)
    proposals = generate_proposals(document, [operator], range(30))
    proposal = next(
        proposal for proposal in proposals if apply_splices(example.before, proposal.changes) == example.after
    )
    (item,) = build_variants(document, [build_flaw(example.before, operator, proposal)])
    (target,) = item.targets
    is_deletion = not proposal.changes[0].text
    flaw_span = (target.anchors if is_deletion else target.edits)[0]
    quote = item.text[slice(*ParsedDocument(item.documents[0]).expand_span(flaw_span, 10))]

    def is_catch(explanation):
        return bool(ItemGrader(item).find_catches(Review((Finding(quote=quote, explanation=explanation),))))

    assert [explanation for explanation in CORRECT_EXPLANATIONS[operator.id] if not is_catch(explanation)] == []
    assert not is_catch("This wording is awkward and could be tighter.")
    assert not is_catch("There may be an inconsistency or error here.")
