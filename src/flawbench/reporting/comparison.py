"""A comparison of two runs as blocks."""

from collections.abc import Iterator

from flawbench.analysis.compare import Comparison
from flawbench.analysis.rates import Estimate
from flawbench.core.formatting import format_names
from flawbench.dataset.build import SOURCES_DIRECTORY
from flawbench.inference.reviewer_registry import OUTDATED_NOTE
from flawbench.reporting.blocks import Block, Bullets, Heading, Table
from flawbench.reporting.rates import format_rate

_MAX_PATH_LENGTH = 28


def build_comparison_blocks(result: Comparison) -> Iterator[Block]:
    a, b = result.a, result.b
    yield Heading(_format_verdict(result))
    if result.provisional:
        yield (
            "This is provisional. Unchecked findings count as false here and possible catches as misses, and "
            "deciding them could change the verdict. Run `flawbench verify`."
        )
    yield Bullets([f"A: {a.name}", f"B: {b.name}"])
    yield from (f"{side.name}: {OUTDATED_NOTE}" for side in (a, b) if side.outdated)
    yield Table(
        ["", "A", "B", "B minus A"],
        [
            ["Caught", format_rate(a.catch), format_rate(b.catch), _format_difference(result.catch)],
            [
                "Clean text flagged",
                format_rate(a.false_flag),
                format_rate(b.false_flag),
                _format_difference(result.false_flag),
            ],
            [
                "Unconfirmed findings per review",
                *(f"{side.false_findings_per_item:.1f}" for side in (a, b)),
                _format_difference(result.false_findings, scale=1, decimals=1, unit=""),
            ],
        ],
    )
    yield Table(
        ["Flaw that differs", "Source", "A", "B", "Change"],
        [
            [
                flip.id,
                _shorten_path(flip.source.removeprefix(f"{SOURCES_DIRECTORY}/")),
                *(f"{caught}/{total}" for caught, total in (flip.before, flip.after)),
                "beyond noise" if flip.beyond_noise else "may be noise",
            ]
            for flip in result.flipped
        ],
    )
    if result.dropped:
        yield f"Caught by A, and now outside the `files` or `classes` of B: {format_names(result.dropped)}."
    if result.vanished:
        yield f"Removed from the bench since it was run: {', '.join(result.vanished)}."
    if result.not_compared:
        yield f"Not compared, with a verdict from one side only: {', '.join(result.not_compared)}."
    if a.no_verdict or b.no_verdict:
        yield f"Reviews with no verdict, excluded: {a.no_verdict} of A's and {b.no_verdict} of B's."


def _format_verdict(result: Comparison) -> str:
    if result.verdict == "cannot_tell":
        return "Cannot tell at this size. More sources, flaws or repeats would narrow the intervals."
    catch_sign, false_flag_sign, false_finding_sign = result.improvement_signs
    differences = [
        {1: "catches more", -1: "catches less"}.get(catch_sign),
        {1: "has fewer false flags", -1: "has more false flags"}.get(false_flag_sign),
        {1: "makes fewer false findings", -1: "makes more false findings"}.get(false_finding_sign),
        "no longer looks for flaws that it caught" if result.dropped else None,
    ]
    return f"B is {result.verdict} than A: it {' and '.join(filter(None, differences))}."


def _shorten_path(path: str) -> str:
    """Return `path` without as many leading directories as it takes to fit a table cell."""
    parts = path.split("/")
    while len(parts) > 1 and len("/".join(parts)) > _MAX_PATH_LENGTH:
        del parts[0]
    return path if (shortened := "/".join(parts)) == path else f"…/{shortened}"


def _format_signed(value: float, decimals: int) -> str:
    """Format `value` with `decimals`, or with one more if it would round to 0: a bound's sign decides the verdict."""
    if round(value, decimals):
        return f"{value:+.{decimals}f}"
    return f"{value:+.{decimals + 1}f}" if round(value, decimals + 1) else "0"


def _format_difference(difference: Estimate, scale: int = 100, decimals: int = 0, unit: str = " points") -> str:
    if difference.rate is None or difference.low is None or difference.high is None:
        return "n/a"
    rate, low, high = (
        _format_signed(scale * value, decimals) for value in (difference.rate, difference.low, difference.high)
    )
    return f"{rate}{unit} ({low} to {high})"
