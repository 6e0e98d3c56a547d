"""Measure the coverage and speed of the prose operators on any documents, or print a seeded sample of their flaws.

python benchmarks/prose_operators.py FILE_OR_DIRECTORY… [--sample 30] [--seed 1] [--operator NAME]
"""

import argparse
from collections import Counter
from pathlib import Path
from random import Random
from time import process_time

from flawbench.core.files import compute_digest
from flawbench.core.languages import is_prose
from flawbench.core.records import Document, Flaw
from flawbench.dataset.settings import PlantSettings
from flawbench.documents import is_plain_text, read_parts
from flawbench.planting.operators.prose import propose_flaws, propose_placebo


def load_documents(path: Path) -> list[Document]:
    """Return the chapters or parts that `plant` would read from the file or directory at `path`."""
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return [
        Document(f"{file.stem}-{number}{file.suffix if is_plain_text(file) else '.md'}", part.text)
        for file in files
        if file.is_file() and is_prose(file.name)
        for number, part in enumerate(read_parts(file), 1)
    ]


def generate_flaws(document: Document, seed: int, limit: int | None = None) -> tuple[Flaw, ...]:
    return propose_flaws(document, Random(compute_digest(document.text, seed)), limit).flaws


def measure_cpu_seconds(documents: list[Document], seed: int) -> float:
    start_time = process_time()
    for document in documents:
        generate_flaws(document, seed)
    return process_time() - start_time


def print_measurements(name: str, documents: list[Document], seed: int) -> None:
    flaws_per_document = [generate_flaws(document, seed) for document in documents]
    kind_counts = Counter(flaw.kind for flaws in flaws_per_document for flaw in flaws)
    flawed_count = sum(map(bool, flaws_per_document))
    placebo_count = sum(bool(propose_placebo(document, Random(seed))) for document in documents)
    print(f"{name}: {flawed_count} of {len(documents)} parts take a flaw, {placebo_count} a placebo")
    kind_summary = ", ".join(f"{kind} {count}" for kind, count in kind_counts.most_common())
    print(f"  {kind_counts.total()} flaws in {len(kind_counts)} classes: {kind_summary}")
    base_seconds, tenfold_seconds = measure_cpu_seconds(documents, seed), measure_cpu_seconds(documents * 10, seed)
    joined_document = Document(documents[0].name, "\n".join(document.text for document in documents))
    joined_seconds = measure_cpu_seconds([joined_document], seed)
    print(
        f"  CPU: {base_seconds:.2f} s; ten times the parts, {tenfold_seconds:.2f} s;"
        f" all parts as one text, {joined_seconds:.2f} s"
    )


def print_flaw(document: Document, flaw: Flaw) -> None:
    print(f"\n{document.name}, {flaw.id}: {flaw.expect}")
    for edit in flaw.edits:
        prefix, _, suffix = document.text.partition(edit.find)
        print("  edit:", *f"{prefix[-160:]}[-{edit.find}-][+{edit.replace}+]{suffix[:100]}".split())
    for anchor in flaw.anchors[:2]:
        prefix, _, suffix = document.text.partition(anchor)
        print("  witness:", *f"{prefix[-60:]}[{anchor}]{suffix[:40]}".split())


def print_sample(document_groups: list[list[Document]], sample_size: int, seed: int, operator_ids: list[str]) -> None:
    """Print `sample_size` flaws, taken round-robin from `document_groups` so that a long novel does not dominate."""
    limit = None if operator_ids else PlantSettings().flaws
    queues = []
    for documents in document_groups:
        queue = [
            (document, flaw)
            for document in documents
            for flaw in generate_flaws(document, seed, limit)
            if not operator_ids or flaw.id in operator_ids
        ]
        Random(seed).shuffle(queue)
        queues.append(queue)
    interleaved_flaws = [queue[index] for index in range(sample_size) for queue in queues if index < len(queue)]
    for document, flaw in interleaved_flaws[:sample_size]:
        print_flaw(document, flaw)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--sample", type=int, default=0, help="print this many flaws instead of measurements")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--operator", action="append", default=[], help="sample only these operators")
    arguments = parser.parse_args()
    if arguments.sample:
        document_groups = [load_documents(path) for path in arguments.paths]
        print_sample(document_groups, arguments.sample, arguments.seed, arguments.operator)
    else:
        for path in arguments.paths:
            print_measurements(path.name, load_documents(path), arguments.seed)


if __name__ == "__main__":
    main()
