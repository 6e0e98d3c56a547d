import ast
import pkgutil
from importlib import import_module
from random import Random

import pytest

from flawbench.core.records import Document
from flawbench.dataset.edits import apply_splices, resolve_edit
from flawbench.planting.operators import code
from flawbench.planting.operators.base import Operator
from flawbench.planting.operators.code import OPERATORS, PLACEBOS, propose_flaws, propose_placebo
from flawbench.scoring.keyword_matching import find_weak_keywords

SHOP_SOURCE = '''\
"""Café orders 🍰, 注文."""
import math


def share(total, people=None) -> int:
    if people is None:
        return total
    if total < 0:
        raise ValueError("total must not be négatif, negative")
    return math.ceil(total / len(people))


def dearest(prices, limit):
    result = 0
    for i in range(len(prices)):
        price = prices[i]
        if price > result and price < limit:
            result = price
    return result
'''


def apply_edits(text, edits):
    return apply_splices(text, [resolve_edit(text, edit, "source", is_prose=False) for edit in edits])


def execute_sample_calls(text):
    """Execute `text`, and return the result or the exception type of each of a fixed set of calls."""
    namespace = {}
    exec(text, namespace)
    outcomes = []
    for name, arguments in [
        ("share", (9,)),
        ("share", (0, "ab")),
        ("share", (9, "ab")),
        ("share", (-1, "ab")),
        ("dearest", ([3, 9, 5], 9)),
    ]:
        try:
            outcomes.append(namespace[name](*arguments))
        except Exception as error:
            outcomes.append(type(error))
    return outcomes


def test_tables_list_every_defined_operator_once():
    modules = [import_module(f"{code.__name__}.{module.name}") for module in pkgutil.iter_modules(code.__path__)]
    defined_ids = [value.id for module in modules for value in vars(module).values() if isinstance(value, Operator)]

    assert len(set(defined_ids)) == len(defined_ids)
    assert sorted(operator.id for operator in OPERATORS + PLACEBOS) == sorted(defined_ids)


@pytest.mark.parametrize("seed", range(8))
def test_flaws_change_behavior_and_placebo_preserves_it(seed):
    document = Document("shop.py", SHOP_SOURCE)
    flaws, placebo_edits = propose_flaws(document, Random(seed)).flaws, propose_placebo(document, Random(seed))

    assert len({flaw.kind for flaw in flaws}) == len(flaws) >= 4
    for flaw in flaws:
        assert execute_sample_calls(apply_edits(SHOP_SOURCE, flaw.edits)) != execute_sample_calls(SHOP_SOURCE), flaw
        assert flaw.keywords and not find_weak_keywords(flaw)
    assert placebo_edits
    assert execute_sample_calls(apply_edits(SHOP_SOURCE, placebo_edits)) == execute_sample_calls(SHOP_SOURCE)


def test_flaws_are_deterministic_per_seed_and_respect_limit():
    first_run, repeated_run, other_seed_run = (
        propose_flaws(Document("shop.py", SHOP_SOURCE), Random(seed), 2).flaws for seed in (1, 1, 2)
    )

    assert len(first_run) == 2
    assert first_run == repeated_run != other_seed_run


def test_edit_never_removes_last_use_of_import():
    text = 'import "fmt"\nfunc f() error {\n\tif err := g(); err != nil {\n\t\treturn fmt.Errorf("%w", err)\n\t}\n}\n'

    assert "dropped-error" in propose_flaws(Document("a.go", text), Random(0)).declined
    assert "dropped-error" not in propose_flaws(Document("a.go", text + "var s = fmt.Sprint(1)\n"), Random(0)).declined


def test_class_fragment_is_mutated():
    text = "    size(xs) {\n        if (xs === null) return 0;\n        return xs.length;\n    }\n}\n"

    (flaw,) = propose_flaws(Document("a.js", text), Random(0)).flaws

    assert apply_edits(text, flaw.edits) == text.replace("===", "!==")


def test_comments_and_strings_are_not_witnesses():
    text = "def f(user):\n    if user is not None:\n        # user.name\n        show('user.name')\n"

    assert propose_flaws(Document("a.py", text), Random(0)).flaws == ()


@pytest.mark.parametrize(
    ("name", "text", "requirement"),
    [("a.swift", "var x = 1", "a file in Python"), ("a.js", "if(a==null)return;a.b();" * 500, "not minified")],
    ids=["unsupported language", "minified"],
)
def test_unsupported_code_is_declined_with_requirement(name, text, requirement):
    result = propose_flaws(Document(name, text), Random(0))

    assert (result.flaws, propose_placebo(Document(name, text), Random(0))) == ((), ())
    assert requirement in result.declined["code"]


@pytest.mark.parametrize(
    "pathological_code",
    [
        "if (" + "!" * 3000 + "x) f();\n",
        "f(function (a) {\n" * 1000 + "});\n" * 1000,
        "x = a" + " +\na" * 3000 + ";\n",
        "const s = '🍰é';\n",
        "}}} ) ((( \0\n",
    ],
    ids=["negations", "callbacks", "long sum", "emoji", "syntax errors"],
)
def test_pathological_code_does_not_prevent_other_flaws(pathological_code):
    text = "function last(xs) {\n  return xs[xs.length - 1];\n}\n" + pathological_code

    (flaw,) = propose_flaws(Document("a.js", text), Random(0)).flaws

    assert apply_edits(text, flaw.edits) == text.replace(" - 1", "")


def test_non_ascii_digits_yield_valid_python():
    text = "# ٣ tries\nTRIES = 3\nif len(s) > 64:\n    raise ValueError('at most 64, not ٦٤²')\n"

    flaws = propose_flaws(Document("a.py", text), Random(0)).flaws

    assert flaws
    assert all(ast.parse(apply_edits(text, flaw.edits)) for flaw in flaws)
