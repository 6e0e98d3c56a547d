"""Stores the outcomes of `build --prove`."""

from pathlib import Path
from typing import Literal

import msgspec

from flawbench.core.errors import BenchError
from flawbench.core.files import compute_digest, encode_indented_json, read_text, write_file
from flawbench.core.records import Flaw, KeyFile

PROOFS_FILE = "answer_keys/proofs.json"

ProofOutcome = Literal["proven", "survived", "unread"]
# The outcomes that exclude a flaw from the dataset, each with the reason shown to the user.
EXCLUSION_REASONS: dict[ProofOutcome | None, str] = {
    "survived": "its test did not fail.",
    "unread": "its test passes even when the file is corrupted, so it never reads it. Fix or remove `test`.",
}


def compute_proof_key(key: KeyFile, flaw: Flaw, source_text: str) -> str:
    """Return the storage key of a proof. It hashes the source, edits and test, so any change invalidates it."""
    return f"{key.source} {flaw.id} {compute_digest(source_text, flaw.edits, flaw.test or key.test)}"


def load_proofs(root: Path) -> dict[str, ProofOutcome]:
    if not (root / PROOFS_FILE).exists():
        return {}
    try:
        return msgspec.json.decode(read_text(root / PROOFS_FILE), type=dict[str, ProofOutcome])
    except msgspec.DecodeError as error:
        raise BenchError(f"{PROOFS_FILE} is corrupt ({error}). Delete it and run `build --prove`.") from error


def save_proofs(root: Path, outcomes: dict[str, ProofOutcome]) -> None:
    write_file(root / PROOFS_FILE, encode_indented_json(dict(sorted(outcomes.items()))))
