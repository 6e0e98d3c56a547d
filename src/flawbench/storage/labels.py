"""`labels.jsonl`: the user's rulings, keyed by the content of a finding so that they apply across runs."""

import time
from pathlib import Path
from typing import Literal, get_args

import msgspec

from flawbench.core.files import compute_digest
from flawbench.core.jsonl import JsonlLog, enable_union_merge
from flawbench.core.records import Finding, Flaw, Record

LABELS_FILE = "labels.jsonl"

# Three pairs: for a finding against a flaw, for a flag on a control, and for a finding on real work.
Ruling = Literal["caught", "missed", "real", "false", "accepted", "dismissed"]
RULINGS: tuple[Ruling, ...] = get_args(Ruling)
REAL_WORK_RULINGS = RULINGS[4:]


class Label(Record, frozen=True, kw_only=True, omit_defaults=True):
    source: str
    finding: Finding
    ruling: Ruling
    flaw: str | None = None
    edit: str | None = None  # digest of the flaw's edits, so that the ruling expires if its id is reused
    item: str | None = None  # the only variant that the label applies to, if the finding is at its planted edit
    note: str | None = None
    lens: str | None = None  # set on real work, because rule numbers are unique only within a lens
    timestamp: float = msgspec.field(name="at", default=0)  # Unix time; absent in labels of earlier releases


def compute_finding_id(source: str, finding: Finding) -> str:
    """Return the short id by which the user refers to `finding` on the command line."""
    return compute_digest(_get_content_key(source, finding))[:8]


def compute_edit_digest(flaw: Flaw) -> str:
    return compute_digest([{"find": edit.find, "replace": edit.replace} for edit in flaw.edits])[:8]


def _get_content_key(source: str, finding: Finding) -> tuple[str, str | int | None, str]:
    return source, " ".join(finding.quote.split()) or finding.line, " ".join(finding.explanation.split())


class LabelStore:
    """The labels of a bench. A label overrides an earlier one with the same finding, flaw and pair of rulings."""

    def __init__(self, root: Path) -> None:
        self._log = JsonlLog(root / LABELS_FILE, Label)
        self._labels_by_key: dict[object, Label] = {}
        self._stored_labels: list[Label] = []
        self._load_new_labels()

    def _load_new_labels(self) -> None:
        if new_labels := self._log.read_new():
            self._stored_labels += new_labels
            # After a merge, line order is not time order. Labels without a timestamp keep their line order.
            self._stored_labels.sort(
                key=lambda label: (label.timestamp, msgspec.json.encode(label) if label.timestamp else b"")
            )
            for label in self._stored_labels:
                self.apply_label(label)

    def apply_label(self, label: Label) -> None:
        """Apply `label` in memory without writing it to `labels.jsonl`."""
        pair_index, content_key = RULINGS.index(label.ruling) // 2, _get_content_key(label.source, label.finding)
        self._labels_by_key[pair_index, content_key, label.flaw, label.edit, label.item] = label

    def add_label(self, label: Label) -> None:
        """Append `label` to `labels.jsonl` and apply it."""
        self._load_new_labels()
        last_timestamp = self._stored_labels[-1].timestamp if self._stored_labels else 0
        label = msgspec.structs.replace(label, timestamp=round(max(time.time(), last_timestamp + 0.001), 3))
        enable_union_merge(self._log.path)
        self._log.append(label)
        self._stored_labels.append(label)
        self.apply_label(label)

    def list_labels(self) -> list[Label]:
        """Return the labels that have not been overridden."""
        return list(self._labels_by_key.values())

    def __bool__(self) -> bool:
        return bool(self._labels_by_key)
