import socket
import sys
from pathlib import Path

import pytest

from flawbench.sandbox.bubblewrap import Sandbox, SandboxError, find_runtime_paths, run_sandboxed
from flawbench.sandbox.processes import run_async

from support.sandbox import requires_sandbox

pytestmark = requires_sandbox


def run_shell(script, *, cwd=Path("/"), env=None, timeout=30, **options):
    return run_async(run_sandboxed(["sh", "-c", script], Sandbox(**options), cwd=cwd, timeout=timeout, env=env))


def run_python(code, **options):
    sandbox = Sandbox(read_only=find_runtime_paths(Path(sys.executable)), **options)
    return run_async(run_sandboxed(["{python}", "-c", code], sandbox, cwd=Path("/"), timeout=30))


def test_only_listed_paths_are_visible_and_only_writable_ones_change(tmp_path):
    for name in ("input", "output", "other"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").write_text(f"{name}\n")
    script = "cat */file; for name in input output; do echo changed > $name/file; done"
    result = run_shell(script, cwd=tmp_path, read_only=(tmp_path / "input",), writable=(tmp_path / "output",))
    assert result.stdout.split() == ["input", "output"]
    assert [(tmp_path / name / "file").read_text() for name in ("input", "output")] == ["input\n", "changed\n"]


def test_home_is_empty_and_no_variable_is_inherited(monkeypatch):
    monkeypatch.setenv("EXAMPLE_API_KEY", "secret")
    result = run_shell('ls -A "$HOME"; echo "$EXAMPLE_API_KEY:$CHOSEN"', env={"CHOSEN": "value"})
    assert result.stdout == ":value\n"


@pytest.mark.parametrize("network", [False, True])
def test_a_host_server_is_reachable_only_with_network(network):
    with socket.create_server(("127.0.0.1", 0)) as server:
        result = run_python(f"import socket; socket.create_connection({server.getsockname()})", network=network)
    assert (result.exit_code == 0) == network


def test_localhost_resolves_without_network():
    assert run_python("import socket; socket.gethostbyname('localhost')").exit_code == 0


def test_host_filesystem_excludes_hidden_paths_and_the_deepest_rule_applies(tmp_path):
    for name in ("public", "secret", "bench/key", "bench/item/text"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{name}\n")
    result = run_shell(
        "cat public secret bench/key bench/item/text",
        cwd=tmp_path,
        host_filesystem=True,
        hidden=(tmp_path / "bench", tmp_path / "secret", tmp_path / "missing"),
        read_only=(tmp_path / "bench/item",),
    )
    assert result.stdout.split() == ["public", "bench/item/text"]


def test_memory_limit_stops_a_large_allocation():
    result = run_python("print('started'); bytearray(2**28)", memory_limit=2**27)
    assert result.stdout == "started\n"
    assert "MemoryError" in result.stderr


def test_timeout_raises():
    with pytest.raises(TimeoutError):
        run_shell("sleep 60", timeout=0.2)


def test_a_command_that_did_not_start_has_no_exit_code(tmp_path):
    with pytest.raises(SandboxError):
        run_shell("true", cwd=tmp_path)
    with pytest.raises(FileNotFoundError):
        run_async(run_sandboxed(["no-such-program"], Sandbox(), cwd=Path("/"), timeout=30))


def test_runtime_paths_exclude_the_rest_of_the_prefix(tmp_path):
    for name in ("bin", "lib", ".ssh"):
        (tmp_path / name).mkdir()
    (tmp_path / "bin/tool").touch()
    assert find_runtime_paths(tmp_path / "bin/tool") == (tmp_path / "bin", tmp_path / "lib")
