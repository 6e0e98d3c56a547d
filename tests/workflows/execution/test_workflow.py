"""Execution of model-written tests in the real sandbox."""

import json
import shutil

import pytest

from flawbench import Bench
from flawbench.core.errors import BenchError
from flawbench.core.records import Document, Edit, Finding
from flawbench.workflows.execution import workflow
from flawbench.workflows.execution.bench_claims import execute_bench_findings
from flawbench.workflows.execution.reproduction import Reproduction
from flawbench.workflows.execution.workflow import Claim, ClaimExecutor, execute_claims
from flawbench.workflows.execution.workspace import Project

from support.sandbox import requires_sandbox

pytestmark = requires_sandbox

FLAWED, FIXED = "def total(prices):\n    return sum(prices[1:])\n", "def total(prices):\n    return sum(prices)\n"
FIX, BREAK = Edit("sum(prices[1:])", "sum(prices)"), Edit("sum(prices)", "sum(prices[1:])")
FINDING = Finding(explanation="The first price is skipped.")


def make_test(body="assert cart.total([1, 2]) == 3"):
    return f"import cart\n\ndef test_finding():\n    {body}\n"


@pytest.fixture
def execute(tmp_path):
    """Return a function that executes one reproduction in a project of `files`."""

    def execute_reproduction(text, test, edit, *, files=(), suite=(), path="cart.py"):
        for name in ("project", "scratch"):
            (tmp_path / name).mkdir(exist_ok=True)
        for name, content in {path: text, **dict(files)}.items():
            (tmp_path / "project" / name).write_text(content, "utf-8")
        executor = ClaimExecutor(Project(tmp_path / "project", test=suite), tmp_path / "scratch")
        result = executor.execute_claim(Document(path, text), Reproduction(test, (edit,)))
        assert (tmp_path / "project" / path).read_text("utf-8") == text
        return result

    return execute_reproduction


@pytest.mark.parametrize(
    ("text", "test", "edit", "outcome"),
    [
        (FLAWED, make_test(), FIX, "confirmed"),
        (FIXED, make_test(), BREAK, "refuted"),
        (FLAWED, make_test("assert True"), FIX, "inconclusive"),
        (FIXED, make_test("assert False"), BREAK, "inconclusive"),
        (FLAWED, make_test("raise SystemExit(0)"), FIX, "inconclusive"),
        (FIXED, make_test("cart.added"), Edit("def total", "added = 1\ndef total"), "inconclusive"),
        (FIXED, make_test("assert 'fsum' in open('cart.py').read()"), Edit("sum(", "fsum("), "inconclusive"),
        (FIXED, "import os\ndef test_finding(): assert os.stat('cart.py').st_size", BREAK, "inconclusive"),
    ],
    ids=["true", "false", "cannot-fail", "cannot-pass", "exits", "needs-the-fix", "reads-source", "never-imports"],
)
def test_outcome_requires_an_assertion_that_the_edits_reverse(execute, text, test, edit, outcome):
    assert execute(text, test, edit).outcome == outcome


@pytest.mark.parametrize(
    ("suite", "outcome"),
    [
        ("assert cart.total([]) == 0", "confirmed"),
        ("assert cart.total([1, 2]) == 2", "inconclusive"),
        ("print('ok 1 - empty'); raise OSError", "confirmed"),
        ("print('ok 1 - empty'); assert cart.total([1]) == 0; print('ok 2 - header'); raise OSError", "inconclusive"),
        ("import missing_dependency", "inconclusive"),
    ],
    ids=["passes", "broken-by-fix", "unrelated-failure", "broken-beside-unrelated-failure", "cannot-run"],
)
def test_the_projects_tests_must_still_pass(execute, suite, outcome):
    assert execute(FLAWED, make_test(), FIX, suite=("{python}", "-c", f"import cart; {suite}")).outcome == outcome


def test_the_projects_tests_are_detected(execute):
    files = {"test_cart.py": make_test("assert cart.total([1, 2]) == 2")}
    assert "breaks" in execute(FLAWED, make_test(), FIX, files=files).reason


def test_the_copy_has_no_secrets(execute, monkeypatch):
    monkeypatch.setenv("EXAMPLE_API_KEY", "secret")
    test = make_test("import os; raise ValueError(sorted(os.listdir()), os.environ.get('EXAMPLE_API_KEY'))")
    result = execute(FLAWED, test, FIX, files={".env": "KEY=1", "notes.txt": "text"})
    assert result.output.endswith("(['cart.py', 'flawbench_finding.py', 'notes.txt'], None)")


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
@pytest.mark.parametrize(
    ("path", "text", "edit", "outcome"),
    [
        ("cart.cjs", "module.exports = (count) => count - 1;\n", Edit("count - 1", "count"), "confirmed"),
        ("cart.ts", "export default (count: number) => count;\n", Edit("=> count", "=> count - 1"), "refuted"),
    ],
)
def test_javascript_and_typescript(execute, path, text, edit, outcome):
    test = f"import assert from 'node:assert'; import f from './{path}'; export default () => assert.equal(f(1), 1);"
    assert execute(text, test, edit, path=path).outcome == outcome


def test_a_bench_finding_is_retried_once_if_its_test_cannot_run(root):
    for name, content in {"sources/cart.py": FLAWED, "answer_keys/cart.toml": 'source = "sources/cart.py"'}.items():
        (root / name).parent.mkdir()
        (root / name).write_text(content, "utf-8")
    bench, prompts = Bench(root), []

    def write_test(prompt, documents):
        prompts.append(prompt)
        test = make_test() if "ModuleNotFoundError" in prompt else "import basket"
        return json.dumps({"test": test, "edits": [{"find": FIX.find, "replace": FIX.replace}]})

    bench.add_model("writer", write_test, "1")
    findings = [(bench.dataset.items[0], FINDING)]
    (result,) = execute_bench_findings(root, bench.dataset.keys, bench._create_runner(), "writer", findings)
    assert (result.outcome, len(prompts)) == ("confirmed", 2)


def test_execution_is_refused_without_a_sandbox(monkeypatch):
    monkeypatch.setattr(workflow, "get_sandbox_problem", lambda: "bubblewrap is not installed")
    with pytest.raises(BenchError, match="only in a sandbox"):
        execute_claims(None, "writer", [Claim(Document("cart.py", FLAWED), FINDING)])
