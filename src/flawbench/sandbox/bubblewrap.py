"""Run a command in a bubblewrap sandbox (Linux only)."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from flawbench.core.errors import BenchError
from flawbench.core.records import Record
from flawbench.sandbox.processes import ProcessResult, run_command

SANDBOX_HOME = "/run/home"
_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
_SYSTEM_DIRECTORIES = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
# /etc can hold credentials, so only these entries are mounted.
_SYSTEM_CONFIGURATION = ("alternatives", "ld.so.cache", "localtime", "mime.types", "passwd", "group", "ssl/certs")
_LOCALHOST_CONFIGURATION = ("hosts", "nsswitch.conf")
_NETWORK_CONFIGURATION = ("resolv.conf", "pki/tls/certs", "pki/ca-trust", "ca-certificates")
_MAX_PROCESS_COUNT = 512


class SandboxError(BenchError):
    """The sandbox could not be created, so the command did not run."""


class Sandbox(Record, frozen=True, kw_only=True):
    """What a sandboxed command can access. Paths keep their host location, and the deepest rule for a path applies.

    By default the command sees only the system directories, an empty HOME, an empty /tmp, `read_only` and `writable`.
    With `host_filesystem` it sees the whole file system with its usual permissions, except for `hidden`.
    """

    read_only: tuple[Path, ...] = ()
    writable: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()
    """Directories appear empty and files are unreadable. Paths that do not exist are ignored."""
    host_filesystem: bool = False
    network: bool = False
    """If false, the command has only a private loopback interface."""
    memory_limit: int | None = None
    """Maximum size in bytes of each process's data, of each written file and of each temporary file system."""


@cache
def get_sandbox_problem() -> str | None:
    """Return why no sandbox can be created on this machine, or None if one can."""
    if sys.platform != "linux":
        return "the sandbox (bubblewrap) runs only on Linux"
    if shutil.which("bwrap") is None:
        return "bubblewrap is not installed (on Debian or Ubuntu: `sudo apt-get install bubblewrap`)"
    command = build_sandbox_command(["true"], Sandbox(memory_limit=2**28), cwd=Path("/"))
    try:
        probe = subprocess.run(command, env={"PATH": _SYSTEM_PATH}, capture_output=True, text=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bubblewrap did not start: {error}"
    if probe.returncode:
        return f"bubblewrap cannot create a sandbox here; it needs user namespaces ({probe.stderr.strip()})"
    return None


async def run_sandboxed(
    command: Sequence[str],
    sandbox: Sandbox,
    *,
    cwd: Path,
    timeout: float,
    stdin: str = "",
    env: Mapping[str, str] | None = None,
) -> ProcessResult:
    """Like `run_command`, inside `sandbox`. No variable is inherited: the command gets `env`, over PATH, HOME and LANG.

    `cwd` and the executable must be visible in the sandbox; see `find_runtime_paths`. Every process that the command
    starts ends with it. Raises TimeoutError after `timeout` seconds, FileNotFoundError if the executable does not
    exist, and SandboxError if the sandbox cannot be created.
    """
    if problem := get_sandbox_problem():
        raise SandboxError(f"No sandbox is available: {problem}.")
    home = str(Path.home()) if sandbox.host_filesystem else SANDBOX_HOME
    environment = {"PATH": _SYSTEM_PATH, "HOME": home, "LANG": "C.UTF-8", **(env or {})}
    program = sys.executable if command[0] == "{python}" else command[0]
    if shutil.which(cwd / program if os.sep in program else program, path=environment["PATH"]) is None:
        raise FileNotFoundError(2, "No such file or directory", program)
    # The variables are passed as bwrap's own environment: `--setenv` would show their values in the process list.
    result = await run_command(
        build_sandbox_command(command, sandbox, cwd=cwd), cwd=Path("/"), timeout=timeout, stdin=stdin, env=environment
    )
    if result.exit_code and result.stderr.startswith(("bwrap: ", "prlimit: ")):
        raise SandboxError(f"The sandbox could not start `{program}`: {result.stderr.strip()}")
    return result


def build_sandbox_command(command: Sequence[str], sandbox: Sandbox, *, cwd: Path) -> list[str]:
    """Return the bwrap command line that runs `command` in `sandbox`."""
    arguments = [shutil.which("bwrap") or "bwrap", "--unshare-all", "--unshare-user", "--cap-drop", "ALL"]
    arguments += ["--die-with-parent", "--new-session", *(["--share-net"] if sandbox.network else [])]
    if sandbox.host_filesystem:
        # A new /proc, because /proc/PID/root of a host process would bypass `hidden`.
        arguments += ["--dev-bind", "/", "/", "--proc", "/proc"]
    else:
        arguments += _build_system_mounts(sandbox)
    arguments += _build_path_mounts(sandbox)
    if not sandbox.host_filesystem:
        arguments += ["--remount-ro", "/dev", "--remount-ro", "/"]
    arguments += ["--chdir", str(cwd.resolve()), "--"]
    if limit := sandbox.memory_limit:
        # RLIMIT_DATA instead of RLIMIT_AS: JavaScript and Java runtimes reserve far more address space than they use.
        prlimit = shutil.which("prlimit", path=_SYSTEM_PATH) or "prlimit"
        arguments += [prlimit, f"--data={limit}", f"--fsize={limit}", f"--nproc={_MAX_PROCESS_COUNT}", "--core=0", "--"]
    return [*arguments, *command]


def find_runtime_paths(executable: Path) -> tuple[Path, ...]:
    """Return the paths that `executable` needs in `read_only`: the installation of each link in its symlink chain.

    For PREFIX/bin/NAME these are PREFIX's program and library directories, never PREFIX, which may be a home directory.
    """
    paths = []
    current = executable.absolute()
    while current not in paths:
        paths.append(current)
        if current.is_symlink():
            current = Path(os.path.normpath(current.parent / current.readlink()))
    runtime_paths: list[Path] = []
    for path in paths:
        if path.parent.name == "bin":
            runtime_paths += [path.parent.parent / name for name in ("bin", "lib", "lib64", "pyvenv.cfg")]
        else:
            runtime_paths.append(path)
    return tuple(
        path
        for path in dict.fromkeys(runtime_paths)
        if path.exists() and not any(path.is_relative_to(directory) for directory in _SYSTEM_DIRECTORIES)
    )


def _build_system_mounts(sandbox: Sandbox) -> list[str]:
    arguments = ["--proc", "/proc", "--dev", "/dev"]
    for directory in map(Path, _SYSTEM_DIRECTORIES):
        if directory.is_symlink():
            arguments += ["--symlink", str(directory.readlink()), str(directory)]
        elif directory.exists():
            arguments += ["--ro-bind", str(directory), str(directory)]
    for name in _SYSTEM_CONFIGURATION + _LOCALHOST_CONFIGURATION + (_NETWORK_CONFIGURATION if sandbox.network else ()):
        arguments += ["--ro-bind-try", f"/etc/{name}", f"/etc/{name}"]
    for mount_point in ("/tmp", "/dev/shm", SANDBOX_HOME):
        arguments += [*(["--size", str(sandbox.memory_limit)] if sandbox.memory_limit else []), "--tmpfs", mount_point]
    return arguments


def _build_path_mounts(sandbox: Sandbox) -> list[str]:
    mounts: dict[Path, list[str]] = {}
    for option, paths in (("--ro-bind", sandbox.read_only), ("--bind", sandbox.writable)):
        for path in paths:
            # Without the host file system, a path's symlinks do not exist, so it is also mounted as it was given.
            for target in {path.resolve()} if sandbox.host_filesystem else {path.resolve(), path.absolute()}:
                mounts[target] = [option, str(path.resolve()), str(target)]
    for path in map(Path.resolve, sandbox.hidden):
        if path.exists():
            mounts[path] = ["--tmpfs", str(path)] if path.is_dir() else ["--ro-bind", "/dev/null", str(path)]
    # Parents first, so that a deeper rule is mounted on top.
    return [argument for path in sorted(mounts) for argument in mounts[path]]
