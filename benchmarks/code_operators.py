"""Measures the coverage and speed of the code operators on any packages, or prints a seeded sample of their flaws.

python benchmarks/code_operators.py DIRECTORY… [--sample 40] [--seed 1] [--operator ID] [--bare]
"""

import argparse
import ast
from collections import Counter
from pathlib import Path
from random import Random
from time import process_time
from typing import NamedTuple

from flawbench.core.files import compute_digest
from flawbench.core.records import Document, Edit, Flaw
from flawbench.dataset.edits import apply_splices, get_line_number, resolve_edit
from flawbench.dataset.settings import PlantSettings
from flawbench.documents import discover_files, read_parts
from flawbench.documents.screening import is_test_file
from flawbench.planting.operators.code import propose_flaws, propose_placebo
from flawbench.planting.operators.code.grammars import get_grammar
from flawbench.planting.operators.code.parsed import ParsedCode
from flawbench.scoring.keyword_matching import find_weak_keywords

MIN_LINE_COUNT = 50


class SourcePart(NamedTuple):
    path: Path
    file_text: str
    document: Document


class PartResult(NamedTuple):
    part: SourcePart
    flaws: tuple[Flaw, ...]
    placebo: tuple[Edit, ...]


def load_parts(directory: Path) -> list[SourcePart]:
    """Return the parts of each file over `MIN_LINE_COUNT` lines, except test files, which `plant` samples last."""
    parts = []
    for file in discover_files([directory.resolve()], directory).files:
        file_text = file.path.read_text(encoding="utf-8", errors="replace")
        if get_grammar(file.name) and not is_test_file(file.name) and file_text.count("\n") > MIN_LINE_COUNT:
            parts += [
                SourcePart(file.path, file_text, Document(file.path.name, part.text)) for part in read_parts(file.path)
            ]
    return parts


def mutate_part(part: SourcePart, seed: int) -> PartResult:
    rng = Random(compute_digest(part.document.text, seed))
    flaws = propose_flaws(part.document, rng, PlantSettings().flaws).flaws
    return PartResult(part, flaws, propose_placebo(part.document, rng))


def build_file_variant(part: SourcePart, edits: tuple[Edit, ...]) -> str:
    """Return the text of the whole file with `edits` applied to `part`."""
    text = part.document.text
    variant = apply_splices(text, [resolve_edit(text, edit, part.document.name, is_prose=False) for edit in edits])
    assert text.strip() in part.file_text
    return part.file_text.replace(text.strip(), variant.strip(), 1)


def has_valid_syntax(part: SourcePart, edits: tuple[Edit, ...]) -> bool:
    """Return whether the whole file still parses after `edits`."""
    variant = build_file_variant(part, edits)
    if part.path.suffix != ".py":
        return ParsedCode(part.file_text, get_grammar(part.path.name)).is_valid_variant(variant)
    try:
        ast.parse(variant)
    except SyntaxError:
        return False
    return True


def list_unmutated_paths(results: list[PartResult]) -> set[Path]:
    """Return the files in which no part received a flaw."""
    return {result.part.path for result in results} - {result.part.path for result in results if result.flaws}


def print_summary(directory: Path, results: list[PartResult], cpu_seconds: float) -> None:
    file_count = len({result.part.path for result in results})
    mutated_count = file_count - len(list_unmutated_paths(results))
    flaws = [flaw for result in results for flaw in result.flaws]
    variants = [
        (result.part, edits)
        for result in results
        for edits in (result.placebo, *(flaw.edits for flaw in result.flaws))
        if edits
    ]
    valid_count = sum(has_valid_syntax(part, edits) for part, edits in variants)
    line_count = sum(result.part.document.text.count("\n") for result in results)
    kind_counts = Counter(flaw.kind for flaw in flaws).most_common()
    print(f"{directory}: {mutated_count} of {file_count} files have a flaw ({mutated_count / max(file_count, 1):.0%})")
    print(f"  {len(flaws)} flaws: {', '.join(f'{kind} {count}' for kind, count in kind_counts)}")
    print(
        f"  {len(variants) - len(flaws)} placebos; {valid_count} of {len(variants)} variants parse; "
        f"{sum(len(find_weak_keywords(flaw)) for flaw in flaws)} weak keywords; "
        f"{line_count:,} lines in {cpu_seconds:.2f} s of CPU"
    )


def print_flaw(number: int, part: SourcePart, flaw: Flaw) -> None:
    """Print the edits of `flaw` in context, and its anchors with line numbers relative to the last edit."""
    text = part.document.text
    print(f"\n#{number} {part.path.name}, {flaw.id}: {flaw.expect}")
    for edit in flaw.edits:
        start = text.index(edit.find)
        lines_before, lines_after = text[:start].split("\n")[-4:], text[start + len(edit.find) :].split("\n")[:5]
        print("\n".join(lines_before) + f"[-{edit.find}-][+{edit.replace}+]" + "\n".join(lines_after))
    for anchor in flaw.anchors:
        print(
            f"  witness, line {get_line_number(text, text.index(anchor)) - get_line_number(text, start):+}: "
            f"{anchor:.200}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="+", type=Path)
    parser.add_argument("--sample", type=int, default=0, help="the number of flaws to print")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--operator", action="append", help="sample only these operators")
    parser.add_argument("--bare", action="store_true", help="list the files that received no flaw")
    arguments = parser.parse_args()
    rng, queues = Random(arguments.seed), []
    for directory in arguments.directories:
        parts, start_time = load_parts(directory), process_time()
        results = [mutate_part(part, arguments.seed) for part in parts]
        if not arguments.sample:
            print_summary(directory, results, process_time() - start_time)
        if arguments.bare:
            print("  no flaw:", *sorted(path.name for path in list_unmutated_paths(results)))
        candidates = [
            (result.part, flaw)
            for result in results
            for flaw in result.flaws
            if not arguments.operator or flaw.id in arguments.operator
        ]
        queues.append(rng.sample(candidates, len(candidates)))
    # Round-robin over the packages, because each would yield a bench of the same size.
    interleaved = [queue[index] for index in range(arguments.sample) for queue in queues if index < len(queue)]
    for number, (part, flaw) in enumerate(interleaved[: arguments.sample], 1):
        print_flaw(number, part, flaw)


if __name__ == "__main__":
    main()
