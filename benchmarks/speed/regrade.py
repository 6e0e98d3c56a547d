"""Measure the run time and peak memory of `flawbench report` as the number of stored reviews grows."""

import os
import subprocess
import sys
import time
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import job
from tabulate import tabulate

from flawbench import Bench

MODELS = ("a", "b")


def populate_runs(directory: str, repeats: int) -> None:
    bench, random = Bench(directory), Random(repeats)
    for name in MODELS:
        bench.add_model(name, lambda prompt, _: job.generate_reply(prompt, random), "1")
    bench.run(MODELS, job.LENSES, repeats=repeats)


def main() -> None:
    rows = []
    with TemporaryDirectory() as directory:
        job.write_bench(Path(directory))
        for repeats in (52, 521):
            # Runs in a subprocess; otherwise its memory would count towards the peak of the measured process.
            subprocess.run([sys.executable, __file__, directory, str(repeats)], check=True)
            start_time = time.perf_counter()
            command = [sys.executable, "-m", "flawbench", "-C", directory, "report"]
            _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
            assert status == 0
            review_count = repeats * 24 * len(MODELS) * len(job.LENSES)
            rows.append([review_count, time.perf_counter() - start_time, usage.ru_maxrss / 1024])
    print(tabulate(rows, ["Saved reviews", "Seconds", "Peak MB"], "github", floatfmt=".1f", intfmt=","))


if __name__ == "__main__":
    populate_runs(sys.argv[1], int(sys.argv[2])) if sys.argv[1:] else main()
