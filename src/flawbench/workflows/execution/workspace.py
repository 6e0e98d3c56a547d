"""Scratch copies of a project, and sandboxed commands in them."""

import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from flawbench.core.errors import BenchError
from flawbench.core.records import Record
from flawbench.dataset.settings import SETTINGS_FILE, Settings, SourceSettings
from flawbench.documents.discovery import resolve_path_pattern
from flawbench.documents.screening import SECRET, contains_secret, get_name_skip_reason
from flawbench.planting.scratch_runs import MAX_TREE_BYTES, MAX_TREE_FILES
from flawbench.repository.checkouts import create_checkout, read_tree
from flawbench.sandbox.bubblewrap import Sandbox, find_runtime_paths, run_sandboxed
from flawbench.sandbox.processes import ProcessResult, run_async
from flawbench.workflows.execution.runtimes import find_python

MEMORY_LIMIT = 2 * 2**30
_MAX_SCREENED_BYTES = 2**20
_BENCH_DIRECTORIES = {"runs", "items", "controls", "answer_keys"}
_PROJECT_MARKERS = ("pyproject.toml", "setup.py", "package.json", ".git")
_ENVIRONMENT = {
    "CI": "1",
    "NO_COLOR": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTEST_ADDOPTS": "-rp --continue-on-collection-errors",  # lists the tests that passed
}


class Project(Record, frozen=True):
    """The directory in which tests run. With no `root`, the file under test is alone."""

    root: Path | None = None
    test: tuple[str, ...] = ()  # the command for the project's own tests; by default it is detected
    commit: str | None = None  # the revision of `root` to use; by default its working tree
    texts: tuple[tuple[str, str], ...] = ()  # (path, text) of the files that differ from those of `root`


def find_configured_test(root: Path, settings: Settings, path: Path) -> SourceSettings | None:
    """Return the [[sources]] table that contains the file `path` and sets `test`, in the bench at `root`."""
    for source in settings.sources:
        with suppress(BenchError):
            if source.test and path.is_relative_to(resolve_path_pattern(source.path, root.resolve())[0]):
                return source
    return None


def find_project_root(path: Path) -> Path | None:
    """Return the nearest parent of the file `path` that is a package or a repository. Never the home directory."""
    return next(
        (
            directory
            for directory in path.parents
            if not Path.home().is_relative_to(directory)
            and any((directory / name).exists() for name in _PROJECT_MARKERS)
        ),
        None,
    )


class Workspace:
    """A snapshot of `project` in the empty `directory`, without secrets, hidden directories or installed packages."""

    def __init__(self, project: Project, directory: Path) -> None:
        self.project, self.snapshot = project, directory / "snapshot"
        self._file_count = self._byte_count = 0
        self._module_directories: dict[Path, Path] = {}  # from the path in a copy to the installed node_modules
        if project.root is None:
            self.snapshot.mkdir()
            return
        source = project.root
        if project.commit:
            tree = read_tree(project.root, project.commit, lambda path: False)
            create_checkout(source := directory / "checkout", {}, tree, "")
            self._add_modules(project.root / "node_modules", Path("node_modules"))
        self._copy_directory(source, Path())

    def _add_modules(self, directory: Path, relative_path: Path) -> None:
        # The name is checked after resolution, so that a symlink cannot cause another directory to be mounted.
        if directory.is_dir() and directory.resolve().name == "node_modules":
            self._module_directories[relative_path] = directory.resolve()

    def _copy_directory(self, directory: Path, relative_path: Path) -> None:
        (self.snapshot / relative_path).mkdir()
        excluded_names = {"__pycache__", *(_BENCH_DIRECTORIES if (directory / SETTINGS_FILE).exists() else ())}
        for path in directory.iterdir():
            destination = self.snapshot / relative_path / path.name
            if path.name == "node_modules":
                self._add_modules(path, relative_path / path.name)
            elif path.is_dir() and (
                path.name.startswith(".") or path.name in excluded_names or (path / "pyvenv.cfg").exists()
            ):
                continue
            elif path.is_symlink():
                destination.symlink_to(path.readlink())
            elif path.is_dir():
                self._copy_directory(path, relative_path / path.name)
            elif path.is_file() and get_name_skip_reason(path.name, is_explicit=True) != SECRET:
                self._copy_file(path, destination)

    def _copy_file(self, path: Path, destination: Path) -> None:
        size = path.stat().st_size
        self._file_count, self._byte_count = self._file_count + 1, self._byte_count + size
        if self._file_count > MAX_TREE_FILES or self._byte_count > MAX_TREE_BYTES:
            raise BenchError(
                f"{self.project.root} exceeds the copy limit of {MAX_TREE_FILES:,} files and "
                f"{MAX_TREE_BYTES // 10**9} GB. Set `test` and `test_root` under [[sources]]."
            )
        if size > _MAX_SCREENED_BYTES or not contains_secret(path.read_bytes()):
            shutil.copy(path, destination)

    def run_command(self, command: Sequence[str], files: Mapping[str, str], timeout: float) -> ProcessResult:
        """Run `command` in the sandbox, in a new copy of the snapshot in which `files` (path to text) are written.

        A copy is used once, so that nothing that a command writes can affect another command or the host.
        """
        root, python = self.project.root, find_python(self.project.root)
        executables = [python, *(Path(path) for path in [shutil.which("node")] if path)]
        program, *arguments = (str(python) if argument == "{python}" else argument for argument in command)
        if root and (root / program).parent.resolve() == python.parent:  # such as .venv/bin/pytest
            program = str(python.parent / Path(program).name)
        with TemporaryDirectory(dir=self.snapshot.parent, ignore_cleanup_errors=True) as directory:
            tree = Path(directory).resolve() / "project"
            self._create_copy(tree, {**dict(self.project.texts), **files})
            runtime_paths = (path for executable in executables for path in find_runtime_paths(executable))
            sandbox = Sandbox(
                read_only=(*runtime_paths, *self._module_directories.values()),
                writable=(tree,),
                memory_limit=MEMORY_LIMIT,
            )
            search_path = [*(path.parent for path in executables), tree / "node_modules/.bin", "/usr/bin", "/bin"]
            env = _ENVIRONMENT | {"PATH": ":".join(map(str, search_path)), "PYTHONPATH": f"{tree}:{tree}/src"}
            result = run_async(run_sandboxed([program, *arguments], sandbox, cwd=tree, timeout=timeout, env=env))
        # The temporary path differs in each run, and would otherwise change the id of a request that quotes it.
        return ProcessResult(
            result.exit_code, *(text.replace(str(tree), ".") for text in (result.stdout, result.stderr))
        )

    def _create_copy(self, tree: Path, files: Mapping[str, str]) -> None:
        shutil.copytree(self.snapshot, tree, symlinks=True)
        for name, text in files.items():
            if not (path := (tree / name).resolve()).is_relative_to(tree):
                raise BenchError(f"{name} is outside the project.")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            path.write_text(text, "utf-8", errors="replace")
        # One link per package, so that test runners can still write their caches into node_modules.
        for relative_path, modules in self._module_directories.items():
            (tree / relative_path).mkdir(exist_ok=True)
            for package in modules.iterdir():
                if package.name in (".bin", ".pnpm") or not package.name.startswith("."):
                    (tree / relative_path / package.name).symlink_to(package)
