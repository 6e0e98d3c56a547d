"""Operators that plant flaws in source code, at sites where a witness in the same text proves the edit wrong.

Importing this package does not need ast-grep-py; parsing does. Callers check `is_parser_installed` first.
"""

from collections.abc import Sequence
from random import Random

from flawbench.core.records import Document, Edit, Span
from flawbench.planting.operators.base import Operator, OperatorResult, run_operators
from flawbench.planting.operators.code import (
    boundaries,
    concurrency,
    conditions,
    constants,
    control_flow,
    error_handling,
    guards,
    logic,
    names,
    placebos,
    resources,
    security,
    sql,
)
from flawbench.planting.operators.code.grammars import get_grammar
from flawbench.planting.operators.code.parsed import ParsedCode

_MAX_LINE_LENGTH = 10_000

# Every code operator. The order has no effect: see `run_operators`.
OPERATORS: tuple[Operator[ParsedCode], ...] = (
    guards.remove_guard,
    guards.remove_inline_guard,
    guards.remove_optional_chain,
    guards.force_unwrap,
    guards.introduce_mutable_default,
    error_handling.drop_error,
    error_handling.ignore_result,
    error_handling.remove_rethrow,
    error_handling.remove_throw_keyword,
    error_handling.clear_handler,
    boundaries.extend_loop_bound,
    boundaries.relax_index_check,
    boundaries.overrun_last_element,
    boundaries.exclude_first_index,
    boundaries.shift_zero_boundary,
    conditions.invert_check,
    conditions.invert_default,
    conditions.invert_error_check,
    conditions.invert_validation,
    conditions.invert_once_flag,
    conditions.invert_predicate,
    logic.break_short_circuit,
    logic.make_condition_constant,
    logic.reverse_loop_step,
    logic.reverse_counter,
    logic.break_fallback,
    logic.add_bounds,
    logic.negate_equality_predicate,
    logic.widen_mask,
    logic.break_string_equality,
    logic.overwrite_total,
    logic.invert_clamp,
    names.swap_arguments,
    names.swap_values,
    names.use_wrong_field,
    names.make_delegation_recursive,
    names.compare_with_self,
    names.remove_field_receiver,
    control_flow.remove_await,
    control_flow.remove_final_return,
    control_flow.remove_error_return,
    control_flow.discard_copy,
    resources.remove_release_call,
    resources.remove_resource_manager,
    resources.remove_error_path_release,
    constants.contradict_comment,
    constants.contradict_documentation,
    constants.contradict_message,
    constants.duplicate_enumeration_value,
    constants.corrupt_power_table,
    constants.freeze_flag,
    sql.interpolate_sql,
    security.remove_constant_time_comparison,
    security.remove_escaping,
    concurrency.remove_lock,
    concurrency.downgrade_lock,
)
PLACEBOS: tuple[Operator[ParsedCode], ...] = (
    placebos.mirror_comparison,
    placebos.rename_local,
    placebos.reorder_fields,
)


def _parse_document(document: Document) -> ParsedCode | str:
    """Return the parsed `document`, or the requirement that it does not meet."""
    if (grammar := get_grammar(document.name)) is None:
        return "a file in Python, JavaScript, TypeScript, Go, Java, Rust, C#, Ruby, PHP, Kotlin, C or C++"
    # The parser scans from the start of the line for each node's column, which is quadratic in the line length.
    if any(len(line) > _MAX_LINE_LENGTH for line in document.text.split("\n")):
        return f"code that is not minified, with no line over {_MAX_LINE_LENGTH:,} characters"
    return ParsedCode(document.text, grammar)


def propose_flaws(
    document: Document, rng: Random, limit: int | None = None, regions: Sequence[Span] | None = None
) -> OperatorResult:
    """Return at most one flaw per class and `limit` flaws in total, with the operators that declined `document`."""
    if isinstance(code := _parse_document(document), str):
        return OperatorResult((), {"code": code})
    return run_operators(document.text, code, OPERATORS, rng, limit, code.is_valid_variant, regions)


def propose_placebo(document: Document, rng: Random) -> tuple[Edit, ...]:
    """Return the edits of one behavior-preserving change, or () if no placebo operator applies to `document`."""
    if isinstance(code := _parse_document(document), str):
        return ()
    flaws = run_operators(document.text, code, PLACEBOS, rng, 1, code.is_valid_variant).flaws
    return flaws[0].edits if flaws else ()
