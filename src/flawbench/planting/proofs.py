"""Proof by execution: in a temporary copy, a flaw's test must pass on the twin and fail on the variant."""

from functools import cache
from pathlib import Path

from flawbench.core.errors import BenchError
from flawbench.core.files import read_decoded_file, read_text
from flawbench.core.formatting import format_count, format_names
from flawbench.core.languages import is_prose
from flawbench.core.progress import ProgressReporter
from flawbench.core.records import Edit, KeyFile
from flawbench.dataset.build import build_dataset
from flawbench.dataset.edits import encode_spliced_file, resolve_edit
from flawbench.dataset.proofs import ProofOutcome, compute_proof_key, load_proofs, save_proofs
from flawbench.dataset.settings import SETTINGS_FILE, Settings
from flawbench.planting.plant import sync_test_commands
from flawbench.planting.scratch_runs import run_in_copy

_CORRUPT_CONTENT = b"\0 this is no longer the file ) ] } (\n"


def prove_flaws(root: Path, settings: Settings, timeout: float, reporter: ProgressReporter) -> list[str]:
    """Run each flaw's test for at most `timeout` seconds, store the outcomes, and return the messages for the user.

    If a test fails on the clean source, raise BenchError after storing the other outcomes.
    """
    notes = []
    if keys_without_test := sync_test_commands(root, settings):
        notes.append(
            f"You edited {format_names(keys_without_test)}, so the `test` of {SETTINGS_FILE} was not added. "
            "Add it by hand."
        )
    keys = build_dataset(root).keys
    testable_flaws = [(key, flaw) for key in keys for flaw in key.flaws if flaw.edits and (flaw.test or key.test)]
    placebos = [(key, placebo) for key in keys if key.test for placebo in key.placebos]
    if not testable_flaws:
        return [f"Nothing to prove. Set `test` in a key, or under [[sources]] in {SETTINGS_FILE}.", *notes]

    @cache
    def get_test_failure(key: KeyFile, command: tuple[str, ...], edits: tuple[Edit, ...] | None) -> str | None:
        """Return the result of `run_in_copy` with `edits` applied, or with the file corrupted if `edits` is None."""
        source_file = read_decoded_file(root / key.source, key.source)
        splices = [resolve_edit(source_file.text, edit, key.source, is_prose(key.source)) for edit in edits or ()]
        return run_in_copy(
            root,
            key,
            command,
            _CORRUPT_CONTENT if edits is None else encode_spliced_file(source_file, splices),
            timeout,
        )

    previous_outcomes, problems = load_proofs(root), []
    outcomes: dict[str, ProofOutcome] = {}
    with reporter.track_progress("Proving", len(testable_flaws) + len(placebos)) as advance_progress:
        for key, flaw in testable_flaws:
            command, proof_id = flaw.test or key.test, compute_proof_key(key, flaw, read_text(root / key.source))
            command_text = " ".join(command)
            if reason := get_test_failure(key, command, ()):
                problems.append(
                    f"{key.path}: `{command_text}` fails on the clean source, so it proves nothing: {reason}\n"
                    "Fix the command, or run `flawbench plant --refresh` if your code has changed."
                )
                outcomes |= {proof_id: previous_outcomes[proof_id]} if proof_id in previous_outcomes else {}
            elif get_test_failure(key, command, flaw.edits):
                outcomes[proof_id] = "proven"
            elif get_test_failure(key, command, None):
                outcomes[proof_id] = "survived"
            else:
                outcomes[proof_id] = "unread"
                notes.append(
                    f"{key.path}: `{command_text}` passes even with {key.test_path or key.source} corrupted, "
                    "so it does not test the temporary copy of that file. Check the command and `test_root`."
                )
            advance_progress("")
        for key, placebo in placebos:
            if not get_test_failure(key, key.test, ()) and get_test_failure(key, key.test, placebo.edits):
                notes.append(
                    f'{key.path}: placebo "{placebo.id}" fails the test, so it is not a valid control. Remove it.'
                )
            advance_progress("")
    save_proofs(root, outcomes)
    if problems:
        raise BenchError(*dict.fromkeys(problems))
    proven_count = sum(outcome == "proven" for outcome in outcomes.values())
    return [
        f"Proved {proven_count} of {format_count(len(testable_flaws), 'flaw')} by running their tests.",
        *dict.fromkeys(notes),
    ]
