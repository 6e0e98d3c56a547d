import os
import re
import subprocess
import sys

import pytest
from click.testing import CliRunner

from flawbench import cli
from flawbench.inference import executor

from support import sample_bench
from support.cli import CliResult
from support.fake_provider import FakeProviderServer
from support.paths import REPOSITORY


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch):
    """No test sees a real key, address or git setting, and none leaves a variable behind."""
    saved_environment = dict(os.environ)
    for name in saved_environment:
        if re.match(r"(OPENAI|ANTHROPIC|GEMINI|GOOGLE|CODEX|GIT)_", name):
            del os.environ[name]
    os.environ["NO_PROXY"] = os.environ["no_proxy"] = "127.0.0.1,localhost"
    os.environ.update(GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1")
    monkeypatch.setattr(executor, "INITIAL_RETRY_DELAY", 0.01)
    yield
    os.environ.clear()
    os.environ.update(saved_environment)


@pytest.fixture
def provider(isolated_environment):
    """A loopback server behind `gpt`, `claude` and `gemini`."""
    server = FakeProviderServer()
    os.environ.update(server.env)
    yield server
    server.close()


@pytest.fixture
def root(tmp_path):
    """The empty directory in which `flawbench` runs."""
    (tmp_path / "my bénch").mkdir()
    return tmp_path / "my bénch"


@pytest.fixture
def bench(root):
    """Three sources, six flaws and three twins in `root`: see support/sample_bench.py."""
    return sample_bench.create_bench(root)


@pytest.fixture
def flawbench(root, monkeypatch):
    """Runs the real command line in `root`, and checks its exit code unless `code` is None."""
    monkeypatch.chdir(root)

    def run_cli(*arguments, code=0, input=None):
        result = CliRunner().invoke(cli.flawbench, list(map(str, arguments)), input=input, catch_exceptions=False)
        assert code in (None, result.exit_code), f"exit {result.exit_code}\n{result.stdout}\n{result.stderr}"
        return CliResult(result.exit_code, result.stdout, result.stderr)

    return run_cli


@pytest.fixture
def spawn(root):
    """Starts `python bench.py …` in `root` as a process of its own."""
    processes = []

    def start_process(*arguments, **options):
        command = [sys.executable, REPOSITORY / "bench.py", *arguments]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        processes.append(subprocess.Popen(command, cwd=root, encoding="utf-8", **pipes, **options))
        return processes[-1]

    yield start_process
    for process in processes:
        process.kill()
        process.communicate()
