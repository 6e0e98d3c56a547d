"""Identifiers and JSON keys that reach users' files. A rename in the code must not change any of them."""

import json

import msgspec
import pytest

from flawbench.analysis.compare import Comparison
from flawbench.analysis.gate import GateResult
from flawbench.analysis.panel import PanelRecommendation
from flawbench.analysis.scorecard import Scorecard
from flawbench.core.records import Document, Edit, Finding, Flaw
from flawbench.dataset.items import compute_item_id
from flawbench.dataset.settings import Settings
from flawbench.inference.models import resolve_model
from flawbench.planting.manifest import ManifestEntry
from flawbench.planting.operators import code, prose
from flawbench.storage.labels import Label, compute_edit_digest, compute_finding_id
from flawbench.storage.run_log import ReviewerVersion, RunPlan, StoredReply
from flawbench.workflows.checklist.baseline import BaselineFile
from flawbench.workflows.checklist.history import CheckRecord
from flawbench.workflows.checklist.results import ChecklistResult
from flawbench.workflows.loop.result import LoopResult
from flawbench.workflows.loop.workflow import LoopSamples
from flawbench.workflows.review.feedback import AcceptanceRate, ReportedFinding
from flawbench.workflows.review.result import ReviewReport
from flawbench.workflows.review.rounds import ReviewRound

from support.paths import DATA_DIRECTORY

RECORD_TYPES = {
    "bench.toml": Settings,
    "answer key flaw": Flaw,
    "manifest entry": ManifestEntry,
    "labels.jsonl": Label,
    "reviewer.json": ReviewerVersion,
    "plans.jsonl": RunPlan,
    "replies.jsonl": StoredReply,
    "checks.jsonl": CheckRecord,
    "baseline": BaselineFile,
    "loop starts": LoopSamples,
    "findings.jsonl": ReportedFinding,
    "review rounds": ReviewRound,
    "report": Scorecard,
    "report panel": PanelRecommendation,
    "report acted_on": AcceptanceRate,
    "gate": GateResult,
    "compare": Comparison,
    "checklist": ChecklistResult,
    "review": ReviewReport,
    "loop": LoopResult,
}


def list_schema_paths(node, path=""):
    """Yield the path of every JSON key in a msgspec type, and `path=value` for every literal value."""
    if isinstance(node, msgspec.inspect.LiteralType):
        yield from (f"{path}={value}" for value in node.values)
    for index, field in enumerate(getattr(node, "fields", ())):
        key = index if isinstance(node, msgspec.inspect.NamedTupleType) else field.encode_name
        yield f"{path}.{key}"
        yield from list_schema_paths(field.type, f"{path}.{key}")
    children = [getattr(node, name) for name in ("type", "item_type", "value_type") if hasattr(node, name)]
    for child in [*children, *getattr(node, "types", ()), *getattr(node, "item_types", ())]:
        yield from list_schema_paths(child, path)


@pytest.fixture(scope="module")
def released():
    return json.loads((DATA_DIRECTORY / "released-identifiers.json").read_text("utf-8"))


@pytest.mark.parametrize("name", RECORD_TYPES)
def test_released_json_keys_and_literals_still_exist(released, name):
    current_paths = set(list_schema_paths(msgspec.inspect.type_info(RECORD_TYPES[name])))
    assert set(released["schemas"][name].split()) - current_paths == set()


def test_operator_ids_and_classes(released):
    classes_by_id = {operator.id: operator.kind for operator in (*code.OPERATORS, *prose.OPERATORS)}
    assert classes_by_id.items() >= released["operators"].items()


def test_decoy_version(tmp_path):
    assert resolve_model(tmp_path, Settings(), "silent").identity == {"version": "88648e8c506d957a"}


def test_item_and_label_ids():
    flaw = Flaw(id="sum", kind="logic", edits=(Edit("a + b", "a - b"),))
    assert compute_item_id([Document("a.py", "a + b\n")]) == "d223b7d7a66ca296"
    assert compute_edit_digest(flaw) == "15d8eeae"
    assert compute_finding_id("sources/a.py", Finding(quote="a - b", explanation="Subtracts.")) == "3a275ab3"
