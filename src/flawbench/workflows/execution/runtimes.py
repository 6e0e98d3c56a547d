"""The interpreter, test harness and default test command of each language that can be executed."""

import json
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from flawbench.core.languages import detect_language
from flawbench.core.records import Record
from flawbench.sandbox.bubblewrap import find_runtime_paths

# Exit codes of the harnesses. 0 and 1 are avoided, because the code under test can end the process with them.
TEST_PASSED, ASSERTION_FAILED, FILE_NOT_RUN = 70, 71, 72

# Both harnesses take the path of the test and of the file under test. They run on the project's own interpreter.
# They cannot observe a child process, so a test that starts one is assumed to run the file.
_PYTHON_HARNESS = f"""
import asyncio, inspect, os, runpy, sys, traceback
test_path, target_path = map(os.path.realpath, sys.argv[1:])
del sys.argv[1:]
executed = set()
def record_event(event, args):
    if event == "exec":
        executed.add(getattr(args[0], "co_filename", ""))
    elif event in ("subprocess.Popen", "os.fork", "_posixsubprocess.fork_exec"):
        executed.add(target_path)
sys.addaudithook(record_event)
package_parent = os.path.dirname(target_path)
while os.path.exists(os.path.join(package_parent, "__init__.py")):
    package_parent = os.path.dirname(package_parent)
sys.path.append(package_parent)
test, exit_code = runpy.run_path(test_path)["test_finding"], {TEST_PASSED}
try:
    asyncio.run(test()) if inspect.iscoroutinefunction(test) else test()
except AssertionError:
    traceback.print_exc()
    exit_code = {ASSERTION_FAILED}
sys.stdout.flush()
sys.stderr.flush()
os._exit(exit_code if target_path in map(os.path.realpath, list(executed)) else {FILE_NOT_RUN})
"""
_NODE_HARNESS = f"""
import {{ registerHooks }} from "node:module";
import {{ pathToFileURL }} from "node:url";
const [testUrl, targetUrl] = process.argv.splice(1).map((path) => pathToFileURL(path).href);
let isLoaded = false;
registerHooks({{
  resolve(specifier, context, next) {{
    isLoaded ||= context.parentURL === testUrl && /child_process|worker_threads/.test(specifier);
    return next(specifier, context);
  }},
  load(url, context, next) {{
    isLoaded ||= url.split("?")[0] === targetUrl;
    return next(url, context);
  }},
}});
const exit = process.exit.bind(process);
const test = (await import(testUrl)).default;
let exitCode = {TEST_PASSED};
try {{
  await test();
}} catch (error) {{
  if (error?.code !== "ERR_ASSERTION") throw error;
  console.error(error.stack);
  exitCode = {ASSERTION_FAILED};
}}
exit(isLoaded ? exitCode : {FILE_NOT_RUN});
"""
_PYTHON_TEST_RUNNER = """
import importlib.util, runpy
runpy.run_module("pytest" if importlib.util.find_spec("pytest") else "unittest", run_name="__main__")
"""
_NPM_PLACEHOLDER_SCRIPT = "no test specified"


class Runtime(Record, frozen=True):
    executable: Path
    harness_arguments: tuple[str, ...]
    test_name: str  # the file name of the model-written test
    comment_prefix: str


def is_executable_language(path: str) -> bool:
    return detect_language(path) in ("python", "javascript", "typescript")


def find_runtime(path: str, project_root: Path | None) -> Runtime | None:
    """Return the runtime for the file `path`, or None if its interpreter is not installed."""
    if detect_language(path) == "python":
        return Runtime(find_python(project_root), ("-c", _PYTHON_HARNESS), "flawbench_finding.py", "#")
    if node := shutil.which("node"):
        return Runtime(Path(node), ("--input-type=module", "-e", _NODE_HARNESS), "flawbench_finding.mjs", "//")
    return None


def find_python(project_root: Path | None) -> Path:
    """Return the interpreter of the project's virtual environment, of the active one, or else the current one."""
    directories = [project_root / name for name in (".venv", "venv")] if project_root else []
    if active_directory := os.environ.get("VIRTUAL_ENV"):
        directories.append(Path(active_directory))
    return next(
        (directory / "bin/python" for directory in map(Path.resolve, directories) if _is_environment(directory)),
        Path(sys.executable),
    )


def _is_environment(directory: Path) -> bool:
    """The project is untrusted: a symlink in its environment must not cause other directories to be mounted."""
    python = directory / "bin/python"
    return (
        (directory / "pyvenv.cfg").is_file()
        and os.access(python, os.X_OK)
        and python.resolve().name.startswith(("python", "pypy"))
        and all(
            path.resolve().is_relative_to(directory)
            for path in find_runtime_paths(python)
            if path.is_relative_to(directory)
        )
    )


def detect_test_command(path: str, tree: Path) -> tuple[str, ...]:
    """Return the command for the tests in `tree` of the language of `path`. Empty if there are no tests."""
    if detect_language(path) == "python":
        has_tests = any(tree.rglob("test*.py")) or any(tree.rglob("*_test.py"))
        return ("{python}", "-c", _PYTHON_TEST_RUNNER) if has_tests else ()
    with suppress(OSError, ValueError, KeyError, TypeError):
        if _NPM_PLACEHOLDER_SCRIPT not in json.loads((tree / "package.json").read_bytes())["scripts"]["test"]:
            return ("npm", "test")
    return ("node", "--test") if any(tree.rglob("*.test.*js")) or any(tree.glob("test/**/*.*js")) else ()
