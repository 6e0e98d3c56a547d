"""Measure `init` and `build` on a novel and a repository, at 1x and 10x their size.

python benchmarks/planting.py NOVEL REPOSITORY [--lines 100000] [--runs 3]

The repository is truncated to `--lines` lines of code. The 10x input is ten copies, each with a distinct marker.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

from tabulate import tabulate

from flawbench.core.files import read_text, write_file
from flawbench.core.languages import detect_language, is_prose
from flawbench.documents import discover_files, read_parts


def write_novel(novel: Path, output_directory: Path, copy_count: int) -> str:
    bodies = [part.text.partition("\n")[2] for part in read_parts(novel)] * copy_count
    write_file(
        output_directory / "novel.txt", "\n".join(f"CHAPTER {number}\n{body}" for number, body in enumerate(bodies, 1))
    )
    return f"{len(bodies)} chapters"


def write_code(repository: Path, max_lines: int, output_directory: Path, copy_count: int) -> str:
    line_count = 0
    for file in discover_files([repository.resolve()], repository).files:
        if line_count < max_lines and not is_prose(file.name) and file.path.stat().st_size:
            text, comment = read_text(file.path), "#" if detect_language(file.name) == "python" else "//"
            line_count += text.count("\n")
            for copy in range(copy_count):
                write_file(output_directory / str(copy) / file.name, f"{text}\n{comment} {copy}\n")
    return f"{line_count * copy_count:,} lines"


def measure_build(input_path: Path, plant_all: bool) -> tuple[float, float, int]:
    """Return the wall-clock seconds, the CPU seconds and the number of flawed items."""
    with TemporaryDirectory() as bench_directory:
        start, before = perf_counter(), os.times()
        for command in (["init", str(input_path)], *[["plant", "--all"]] * plant_all, ["build"]):
            subprocess.run(
                [sys.executable, "-m", "flawbench", "-C", bench_directory, *command], check=True, capture_output=True
            )
        wall_seconds, after = perf_counter() - start, os.times()
        cpu_seconds = after.children_user + after.children_system - before.children_user - before.children_system
        return wall_seconds, cpu_seconds, len(list(Path(bench_directory, "items").iterdir()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("novel", type=Path)
    parser.add_argument("repository", type=Path)
    parser.add_argument("--lines", type=int, default=100_000)
    parser.add_argument("--runs", type=int, default=3, help="the median is shown")
    arguments = parser.parse_args()
    rows = []
    with TemporaryDirectory() as temporary_directory:
        inputs = [(f"{arguments.novel.name} as it is", arguments.novel.resolve())]
        for copy_count in (1, 10):
            input_path = Path(temporary_directory, f"novel-{copy_count}")
            inputs.append((write_novel(arguments.novel, input_path, copy_count), input_path))
        for copy_count in (1, 10):
            input_path = Path(temporary_directory, f"code-{copy_count}")
            inputs.append((write_code(arguments.repository, arguments.lines, input_path, copy_count), input_path))
        for name, input_path in inputs:
            for plant_all in (False, True):
                runs = [measure_build(input_path, plant_all) for _ in range(arguments.runs)]
                rows.append([name, "--all" if plant_all else "default", *map(median, zip(*runs, strict=True))])
                print(*rows[-1], file=sys.stderr)
    print(tabulate(rows, ["Work", "Sample", "Seconds", "CPU seconds", "Flaws"], "github", floatfmt=".1f"))


if __name__ == "__main__":
    main()
