"""The commands of each tool, and the timing of one whole process."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import job
from server import MockServer, Scenario

SCRIPT_DIRECTORY = Path(__file__).parent
REQUESTS_PER_REPEAT = 24 * len(job.LENSES)
OUR_TOOL, BASELINE_TOOL = "flawbench", "bare litellm"
_DEFAULT_TIME_LIMIT = 600  # seconds


@dataclass
class Tool:
    build_run_command: Callable[[int], list]  # with the fastest settings at 32 connections
    build_default_command: Callable[[int], list] | None = None
    help_command: list | None = None
    output_directory: str = ""
    build_rerun_command: Callable[[int], list] | None = None  # if the fastest run command writes no cache
    build_regrade_command: Callable[[Path], list] | None = None  # if a rerun does not regrade
    exit_codes: tuple[int, ...] = (0,)


def define_tools(peers_directory: Path) -> dict[str, Tool]:
    flawbench = Path(sys.executable).with_name("flawbench")
    inspect, promptfoo = peers_directory / "bin" / "inspect", peers_directory / "node_modules" / ".bin" / "promptfoo"
    flawbench_run = [flawbench, "run", "--model=openai/mock", *(f"--lens={name}" for name in job.LENSES)]
    promptfoo_eval = [promptfoo, "eval", "-c", "promptfooconfig.cjs", "-j", 32, "--no-table", "--no-progress-bar"]
    speed_options = "--display none --no-log-realtime --no-score-display --ctl-server false --log-buffer 1000"
    eval_arguments = "eval-set inspect_task.py --model openai-api/mock/mock --max-connections 32 --log-dir logs"
    default_arguments = "eval inspect_task.py --model openai-api/mock/mock"
    score_options = [
        "--scorer",
        "inspect_task.py@score_catch",
        "--action",
        "overwrite",
        "--overwrite",
        "--display",
        "none",
    ]
    return {
        "flawbench": Tool(
            lambda repeats: [*flawbench_run, "--repeats", repeats, "--concurrency", 32],
            lambda repeats: [*flawbench_run, "--repeats", repeats],
            [flawbench, "--help"],
            "runs",
            build_regrade_command=lambda directory: [flawbench, "report"],
        ),
        "Inspect AI": Tool(
            lambda repeats: [inspect, *eval_arguments.split(), *speed_options.split(), "-T", f"repeats={repeats}"],
            lambda repeats: [inspect, *default_arguments.split(), "-T", f"repeats={repeats}"],
            [inspect, "--help"],
            "logs",
            build_regrade_command=lambda directory: [inspect, "score", *directory.glob("logs/*.eval"), *score_options],
        ),
        "promptfoo": Tool(
            lambda repeats: [*promptfoo_eval, "--repeat", repeats, "--no-cache"],
            lambda repeats: [promptfoo, "eval", "-c", "promptfooconfig.cjs", "--repeat", repeats],
            [promptfoo, "--help"],
            "promptfoo",
            build_rerun_command=lambda repeats: [*promptfoo_eval, "--repeat", repeats],
            exit_codes=(0, 100),  # 100 means that some assertions failed, which is expected for the twins
        ),
        "bare litellm": Tool(lambda repeats: [sys.executable, "bare_litellm.py", repeats]),
    }


@dataclass
class Measurement:
    seconds: float
    peak_megabytes: float
    is_stopped: bool  # at its time limit


class Workspace:
    """A directory with a copy of the job, in which one tool runs against `server`."""

    def __init__(self, tool: Tool, server: MockServer, directory: Path) -> None:
        self.tool, self.directory, self._server = tool, directory, server

    def reset_directory(self) -> None:
        shutil.rmtree(self.directory, ignore_errors=True)
        shutil.copytree(SCRIPT_DIRECTORY, self.directory)
        (self.directory / "home").mkdir()
        job.write_bench(self.directory)

    def build_environment(self) -> dict[str, str]:
        disabled_features = ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION", "DEBUG_LOG")
        return {
            **{name: os.environ[name] for name in ("PATH", "PYTHONPATH", "PYTHONPYCACHEPREFIX") if name in os.environ},
            **{f"{name}_BASE_URL": self._server.url for name in ("OPENAI", "MOCK")},
            **{f"{name}_API_KEY": "not-a-key" for name in ("OPENAI", "MOCK")},
            **{f"PROMPTFOO_DISABLE_{name}": "1" for name in disabled_features},
            "HOME": str(self.directory / "home"),
            "PROMPTFOO_CONFIG_DIR": str(self.directory / "promptfoo"),
            "NODE_OPTIONS": f'--require "{self.directory / "offline.cjs"}"',
            "LITELLM_OFFLINE_MODE": "true",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
        }

    def time_command(
        self, command: list, repeats: int = 0, scenario: Scenario | None = None, time_limit: float = _DEFAULT_TIME_LIMIT
    ) -> Measurement:
        """Run `command`. Raises RuntimeError if it fails, or does not request each review `repeats` times."""
        scenario = self._server.scenario = scenario or Scenario()
        log_path = self.directory / "output.log"
        options = {"cwd": self.directory, "env": self.build_environment(), "stdin": subprocess.DEVNULL}
        with log_path.open("wb") as log_file:
            start_time = time.perf_counter()
            process = subprocess.Popen(
                list(map(str, command)), stdout=log_file, stderr=log_file, start_new_session=True, **options
            )
            timer = threading.Timer(time_limit, os.killpg, (process.pid, signal.SIGKILL))
            timer.start()
            try:
                _, status, usage = os.wait4(process.pid, 0)
            except KeyboardInterrupt:
                os.killpg(process.pid, signal.SIGKILL)
                raise
            finally:
                timer.cancel()
            seconds = time.perf_counter() - start_time
        process.returncode = os.waitstatus_to_exitcode(status)
        is_stopped = process.returncode == -signal.SIGKILL and seconds >= time_limit and scenario.review_count > 0
        expected_count = repeats * REQUESTS_PER_REPEAT
        if not is_stopped and (
            process.returncode not in self.tool.exit_codes or scenario.review_count != expected_count
        ):
            raise RuntimeError(
                f"{command}: exit {process.returncode}, {scenario.review_count} reviews, expected {expected_count}\n"
                + log_path.read_text("utf-8", "replace")[-3000:]
            )
        return Measurement(seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 1024), is_stopped)
