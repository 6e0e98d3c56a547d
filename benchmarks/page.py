"""Seconds to write the HTML report, and for headless Chromium to open it.

Each bench consists of copies of tests/data/reviews.
Its replies are replayed, with a random number added to every explanation.
"""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright
from tabulate import tabulate

from flawbench import Bench

REVIEWS_DIRECTORY = Path(__file__).parents[1] / "tests" / "data" / "reviews"
CASES = {  # copies, reviewers, repeats
    "144 flaws, 8 careful reviewers, 5 repeats": (4, ["defects"] * 8, 5),
    "the same, but two flag every control": (4, ["defects"] * 6 + ["hasty", "style"], 5),
    "1,440 flaws, 4 reviewers, 1 repeat": (40, ["defects"] * 3 + ["hasty"], 1),
    "144 flaws, 8 careful reviewers, 50 repeats": (4, ["defects"] * 8, 50),
}


def create_bench(root: Path, copies: int, reviewers: list[str], repeats: int) -> int:
    """Create and run a bench in `root`, and return the number of reviews."""
    (root / "answer_keys").mkdir()
    for copy_index in range(copies):
        for path in shutil.copytree(REVIEWS_DIRECTORY / "sources", root / "sources" / str(copy_index)).iterdir():
            path.write_bytes(path.read_bytes() + b"\n" * copy_index)
        for path in (REVIEWS_DIRECTORY / "answer_keys").iterdir():
            key = path.read_text("utf-8").replace('"sources/', f'"sources/{copy_index}/')
            (root / "answer_keys" / f"{copy_index}-{path.name}").write_text(key, "utf-8")
    rows = map(json.loads, (REVIEWS_DIRECTORY / "replies.jsonl").read_text("utf-8").splitlines())
    replies = {(row["reviewer"], Path(row["source"]).name, row["variant"]): row["reply"] for row in rows}
    bench, random = Bench(root), Random(1)
    variants = {item.documents: item.twin and item.targets[0].flaw.variant for item in bench.dataset.items}
    for index, reviewer in enumerate(reviewers):

        def replay_findings(prompt, documents, reviewer=reviewer):
            findings = replies[reviewer, documents[0].name, variants[documents]]["findings"]
            return [
                finding | {"explanation": f"{finding['explanation']} ({random.randrange(10**6)})"}
                for finding in findings
            ]

        bench.add_model(str(index), replay_findings, "1")
    return sum(
        metrics.no_verdict.n for metrics in bench.run(list(map(str, range(len(reviewers)))), repeats=repeats).reviewers
    )


def main() -> None:
    rows = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, case in CASES.items():
            with TemporaryDirectory() as directory:
                review_count, report_path, tab = (
                    create_bench(Path(directory), *case),
                    Path(directory) / "report.html",
                    browser.new_page(),
                )
                command = [
                    sys.executable,
                    "-m",
                    "flawbench",
                    "-C",
                    directory,
                    "report",
                    "--format",
                    "html",
                    "-o",
                    report_path,
                ]
                start_time = time.perf_counter()
                subprocess.run(command, check=True, capture_output=True)
                written_time = time.perf_counter()
                tab.goto(report_path.as_uri())
                tab.evaluate("new Promise(resolve => requestAnimationFrame(() => setTimeout(resolve)))")
                rows.append(
                    [
                        review_count,
                        name,
                        written_time - start_time,
                        report_path.stat().st_size / 1e6,
                        time.perf_counter() - written_time,
                    ]
                )
    print(tabulate(rows, ["Reviews", "Bench", "Written", "MB", "Opened"], "github", floatfmt=".1f", intfmt=","))


if __name__ == "__main__":
    main()
