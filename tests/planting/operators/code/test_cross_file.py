import pytest

from flawbench import Bench
from flawbench.core.records import Document
from flawbench.planting.operators.code.cross_file import is_dependency

DEFINITION = "def copy_rows(source, target):\n    target.extend(source)\n"
CALLER = (
    "from .rows import copy_rows\n\n\ndef back_up(source, target):\n    copy_rows(source, target)\n    print(1, 2, 3)\n"
)


@pytest.fixture
def planted(workspace, flawbench):
    workspace.write_file("app/rows.py", DEFINITION)
    workspace.write_file("app/backup.py", CALLER)
    flawbench("init", workspace.work_directory)
    flawbench("plant")
    return workspace


def test_witness_is_in_the_imported_file_that_variant_and_twin_both_show(planted):
    variant, twin = Bench(planted.root).build().items
    (target,) = variant.targets

    assert target.flaw.id == "cross-file-swapped-arguments"
    assert "copy_rows(target, source)" in variant.primary_document.text
    assert [variant.resolve_location(anchor).document.name for anchor in target.anchors] == ["rows.py"]
    assert variant.context_documents[0].text == twin.context_documents[0].text == DEFINITION


def test_new_seed_keeps_the_context(planted, flawbench):
    flawbench("plant", "--seed", 2)
    assert [flaw["id"] for flaw in planted.read_flaws()] == ["cross-file-swapped-arguments"]


def test_context_copy_is_removed_with_its_source(planted, flawbench):
    planted.copy_starter_sources("gauge.go")
    flawbench("plant", "--only", "gauge.go")
    assert list(planted.read_files("sources")) == ["work/gauge.go"]


@pytest.mark.parametrize(
    ("path", "text", "dependency_path", "expected"),
    [
        ("a/b.py", "from a.rows import f", "a/rows.py", True),
        ("a/b.py", "from a.arrows import f", "a/rows.py", False),
        ("a/b.ts", "import { f } from '../lib/rows.js'", "lib/rows.ts", True),
        ("a/b.js", "const { f } = require('rows')", "a/rows.js", False),
        ("a/b.go", "", "a/rows.go", True),
        ("a/b.go", "", "c/rows.go", False),
    ],
)
def test_is_dependency(path, text, dependency_path, expected):
    assert is_dependency(Document("b", text, path=path), dependency_path) is expected
