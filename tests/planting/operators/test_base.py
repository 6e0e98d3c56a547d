"""The random stream and the priority of an operator depend only on the seed and its id."""

from random import Random

import pytest

from flawbench.core.records import Document
from flawbench.planting.operators import code, prose
from flawbench.planting.operators.base import Operator, run_operators
from flawbench.planting.operators.code.grammars import get_grammar
from flawbench.planting.operators.code.parsed import ParsedCode
from flawbench.planting.operators.prose.parsed import ParsedDocument

from support.paths import REPOSITORY

SEEDS = range(6)


def consume_random_numbers(parsed, rng):
    rng.getrandbits(1000)
    return ()


NO_OP_OPERATOR = Operator(
    id="no-op", kind="no-op", requirement="nothing", iter_proposals=consume_random_numbers, examples=()
)


@pytest.fixture(params=["tool_loans.py", "services-agreement.txt"])
def operator_inputs(request):
    """The text of a starter source, its analysis, and the operators for it."""
    text = (REPOSITORY / "sources" / request.param).read_text("utf-8")
    if grammar := get_grammar(request.param):
        return text, ParsedCode(text, grammar), code.OPERATORS
    return text, ParsedDocument(Document(request.param, text)), prose.OPERATORS


@pytest.mark.parametrize("limit", [None, 2])
def test_adding_or_reordering_operators_changes_no_flaw(operator_inputs, limit):
    text, parsed, operators = operator_inputs
    results = set()
    for seed in SEEDS:
        expected_flaws = run_operators(text, parsed, operators, Random(seed), limit).flaws
        results.add(expected_flaws)
        for modified_operators in ([NO_OP_OPERATOR, *operators], operators[::-1]):
            assert run_operators(text, parsed, modified_operators, Random(seed), limit).flaws == expected_flaws
    assert len(results) > 1


def test_removing_an_operator_changes_no_other_flaw(operator_inputs):
    text, parsed, operators = operator_inputs
    for seed in SEEDS:
        removed_flaw, *other_flaws = run_operators(text, parsed, operators, Random(seed)).flaws
        remaining_operators = [operator for operator in operators if operator.id != removed_flaw.id]
        flaws = run_operators(text, parsed, remaining_operators, Random(seed)).flaws
        assert [flaw for flaw in flaws if flaw.kind != removed_flaw.kind] == other_flaws != []
