"""Compare flawbench, promptfoo and Inspect AI against one loopback mock server, and print a Markdown table.

python benchmarks/speed/race.py PEERS [--case NAME]… [--tool NAME]…

PEERS is the directory in which `make bench` installs the other tools. Each measurement is a whole process. On Linux
everything runs in a network namespace that has only the loopback interface.
"""

import argparse
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import job
from server import MockServer, Scenario
from tabulate import tabulate
from tools import BASELINE_TOOL, OUR_TOOL, REQUESTS_PER_REPEAT, Measurement, Workspace, define_tools

_NAMESPACE_VARIABLE = "FLAWBENCH_BENCH_ISOLATED"
_PEER_TIME_FACTOR = 3  # at default settings, a peer is stopped after this many times flawbench's time
_CPU_REPEATS = (3, 30)
_QUOTA = 10  # requests per second

type Workspaces = dict[str, Workspace]
type Row = tuple[str, dict[str, str], str]  # the case, the cells by tool, and the result


def format_seconds(measurement: Measurement) -> str:
    seconds = measurement.seconds
    return f"over {seconds:.0f} s" if measurement.is_stopped else f"{seconds:.{1 if seconds >= 3 else 2}f} s"


def compare_times(case: str, measurements: dict[str, Measurement]) -> Row:
    peers = [value for name, value in measurements.items() if name not in (OUR_TOOL, BASELINE_TOOL)]
    results = []
    if ours := measurements.get(OUR_TOOL):
        if best := min(peers, key=lambda peer: peer.seconds, default=None):
            results.append(f"{'over ' * best.is_stopped}{best.seconds / ours.seconds:.1f}× the best peer's speed")
        if baseline := measurements.get(BASELINE_TOOL):
            results.append(f"{ours.seconds / baseline.seconds:.0%} of bare litellm's time")
    return case, {name: format_seconds(value) for name, value in measurements.items()}, "; ".join(results)


def measure_defaults(repeats: int, workspaces: Workspaces) -> Iterator[Row]:
    measurements: dict[str, Measurement] = {}
    for name, workspace in workspaces.items():
        if build_command := workspace.tool.build_default_command:
            workspace.reset_directory()
            time_limit = _PEER_TIME_FACTOR * measurements[OUR_TOOL].seconds if OUR_TOOL in measurements else 300
            measurements[name] = workspace.time_command(build_command(repeats), repeats, Scenario(4), time_limit)
    yield compare_times(f"{repeats * REQUESTS_PER_REPEAT:,} reviews at 4 s latency, default settings", measurements)


def measure_rate_limit(workspaces: Workspaces) -> Iterator[Row]:
    workspace = workspaces[OUR_TOOL]
    for sends_headers in (True, False):
        workspace.reset_directory()
        scenario = Scenario(latency=2, quota=_QUOTA, sends_headers=sends_headers)
        measurement = workspace.time_command(workspace.tool.build_default_command(3), 3, scenario)
        times = scenario.accepted_times
        used_share = len(times) / (_QUOTA * (1 + times[-1] - times[0]))
        rejected_share = scenario.rejected_count / (len(times) + scenario.rejected_count)
        yield (
            f"288 reviews, limited to {_QUOTA} a second, {'with' if sends_headers else 'without'} headers",
            {OUR_TOOL: format_seconds(measurement)},
            f"{used_share:.0%} of the quota used, {rejected_share:.1%} of requests rejected, no review lost",
        )


def measure_queue(workspaces: Workspaces) -> Iterator[Row]:
    workspace, ideal_seconds = workspaces[OUR_TOOL], 1.5 * REQUESTS_PER_REPEAT / 2
    workspace.reset_directory()
    # The timeout is a third of the longest wait in the queue. A call that timed out would be requested twice.
    command = [*workspace.tool.build_default_command(1), "--timeout", 8]
    measurement = workspace.time_command(command, 1, Scenario(latency=1.5, slot_count=2))
    result = f"no timeout, {measurement.seconds / ideal_seconds - 1:.0%} over the ideal {ideal_seconds:.0f} s"
    yield "96 reviews at 1.5 s latency, answered two at a time", {OUR_TOOL: format_seconds(measurement)}, result


def measure_bill(workspaces: Workspaces) -> Iterator[Row]:
    from bill import MODEL, BillingServer

    workspace = workspaces[OUR_TOOL]

    def get_bill(*options: str, batch_hit_rate: float = 1) -> float:
        workspace.reset_directory()
        server = BillingServer(batch_hit_rate)
        command = [
            sys.executable,
            "-m",
            "flawbench",
            "run",
            "-m",
            MODEL,
            "--repeats=3",
            "--no-judge",
            "--yes",
            *options,
        ]
        command += [f"--lens={name}" for name in job.LENSES]
        environment = workspace.build_environment() | server.env
        subprocess.run(command, cwd=workspace.directory, env=environment, check=True, capture_output=True)
        server.close()
        if server.review_count != 3 * REQUESTS_PER_REPEAT:
            raise RuntimeError(f"{command}: {server.review_count} reviews, expected {3 * REQUESTS_PER_REPEAT}")
        return server.bill

    direct_bill = get_bill()
    for hit_rate, description in ((1, "as often as"), (0.5, "half as often as")):
        bill = get_bill("--batch", batch_hit_rate=hit_rate)
        yield (
            f"4 lenses × 3 repeats with `--batch`, hitting the cache {description} single calls",
            {OUR_TOOL: f"${bill:.2f}"},
            f"{bill / direct_bill:.0%} of the ${direct_bill:.2f} without it",
        )


def time_repeatedly(workspace: Workspace, command: list) -> Measurement:
    """Time a `command` that requests no review. If it is short, return the median of five runs."""
    measurements = [workspace.time_command(command)]
    if measurements[0].seconds < 3:
        measurements += [workspace.time_command(command) for _ in range(4)]
    return Measurement(median(measurement.seconds for measurement in measurements), 0, is_stopped=False)


def measure_cpu(workspaces: Workspaces) -> Iterator[Row]:
    """The cases without latency, with each tool at its fastest settings."""
    measurements: dict[str, Measurement] = {}
    for repeats in _CPU_REPEATS:
        for name, workspace in workspaces.items():
            workspace.reset_directory()
            measurements[name] = workspace.time_command(workspace.tool.build_run_command(repeats), repeats)
        yield compare_times(f"{repeats * REQUESTS_PER_REPEAT:,} reviews, no latency, 32 at once", measurements)
    yield "their peak memory", {name: f"{value.peak_megabytes:.0f} MB" for name, value in measurements.items()}, ""
    sizes, reruns, regrades, help_times = {}, {}, {}, {}
    for name, workspace in workspaces.items():
        tool, directory = workspace.tool, workspace.directory
        if not tool.help_command:
            continue
        paths = (directory / tool.output_directory).rglob("*")
        sizes[name] = f"{sum(path.stat().st_size for path in paths if path.is_file()) / 1e6:.1f} MB"
        rerun_command = (tool.build_rerun_command or tool.build_run_command)(repeats)
        if tool.build_rerun_command:
            workspace.time_command(rerun_command, repeats)
        reruns[name] = time_repeatedly(workspace, rerun_command)
        job.write_bench(directory, [*job.KEYWORDS, "green"], is_described=True)
        if name == OUR_TOOL:
            shutil.rmtree(directory / tool.output_directory)  # a new run, whose default judge rules on every catch
            workspace.time_command(rerun_command, repeats, scenario := Scenario())
            if not scenario.judge_count:
                raise RuntimeError("The judge was not called, so the regrade would have no saved rulings.")
        regrade_command = tool.build_regrade_command(directory) if tool.build_regrade_command else rerun_command
        regrades[name] = time_repeatedly(workspace, regrade_command)
        help_times[name] = time_repeatedly(workspace, tool.help_command)
    yield "their saved size", sizes, ""
    yield compare_times("rerun of 2,880 with no request to send", reruns)
    yield compare_times("regrade of 2,880 after a key edit; flawbench with saved rulings on catches", regrades)
    yield compare_times("`--help`", help_times)


CASES: dict[str, Callable[[Workspaces], Iterator[Row]]] = {
    "defaults-288": partial(measure_defaults, 3),
    "defaults-2880": partial(measure_defaults, 30),
    "rate-limit": measure_rate_limit,
    "queue": measure_queue,
    "batch": measure_bill,
    "cpu": measure_cpu,
}


def enter_network_namespace() -> None:
    """Restart this script with no network but loopback, because the other tools contact their vendors."""
    if sys.platform == "linux" and not os.environ.get(_NAMESPACE_VARIABLE):
        command = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh", sys.executable, *sys.argv]
        environment = {_NAMESPACE_VARIABLE: "1", "PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
        os.execvpe(command[0], command, os.environ | environment)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", type=Path)
    parser.add_argument("--case", action="append", choices=CASES, dest="cases")
    parser.add_argument("--tool", action="append", choices=[name for name in define_tools(Path()) if name != OUR_TOOL])
    parser.add_argument("--no-peers", action="store_true", help="measure only flawbench")
    arguments = parser.parse_args()
    enter_network_namespace()
    tools = define_tools(arguments.peers.resolve())
    names = [OUR_TOOL, *(() if arguments.no_peers else arguments.tool or list(tools)[1:])]
    server, rows, has_failed = MockServer(), [], False
    with TemporaryDirectory() as directory:
        workspaces = {
            name: Workspace(tools[name], server, Path(directory) / str(index)) for index, name in enumerate(names)
        }
        for workspace in workspaces.values():  # compiles bytecode and fills the file cache
            workspace.reset_directory()
            workspace.time_command(workspace.tool.build_run_command(1), 1)
        for case in arguments.cases or CASES:
            try:
                for row in CASES[case](workspaces):
                    print(*row, file=sys.stderr)
                    rows.append([row[0], *(row[1].get(name, "") for name in names), row[2]])
            except (RuntimeError, subprocess.CalledProcessError) as error:
                print(f"{case} failed: {error}", file=sys.stderr)
                rows.append([case, *[""] * len(names), "failed"])
                has_failed = True
    print(tabulate(rows, ["Case", *names, "Result"], "github", disable_numparse=True))
    sys.exit(has_failed)


if __name__ == "__main__":
    main()
