"""The user's `accepted` and `dismissed` labels on review findings, and the suppression and rates derived from them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import sumprod
from pathlib import Path
from typing import Literal

from flawbench.analysis.rates import Rate, Tally, compute_rate
from flawbench.core.errors import BenchError
from flawbench.core.records import Finding, Record
from flawbench.inference.embeddings import Vector, embed_texts
from flawbench.inference.runner import Runner
from flawbench.scoring.deduplication import LocatedFinding, compute_duplicate_score, relocate_finding
from flawbench.scoring.keyword_matching import compute_similarity
from flawbench.scoring.quote_location import QuoteLocator
from flawbench.storage.labels import REAL_WORK_RULINGS, Label, LabelStore, Ruling, compute_finding_id
from flawbench.storage.private_store import PrivateStore, ensure_private_directory, get_private_directory
from flawbench.workflows.review.result import MergedFinding

MIN_ACCEPTANCE_RATE = 0.3  # the report advises dropping a class or rule whose acceptance rate is lower

_SAME_PASSAGE_SCORE = 2.0  # a label scores above this only if it shares its passage with the finding
_MIN_FOLD_SCORE = 0.7  # without a common location, the explanations must be nearly identical


class ReportedFinding(Record, frozen=True):
    """A line of `findings.jsonl`: the finding behind an id that `review` printed."""

    path: str
    finding: Finding
    lens: str


class AcceptanceRate(Record, frozen=True):
    """The fraction of the labelled findings of one class or rule that the user accepted."""

    by: Literal["class", "rule"]
    name: str
    accepted: Rate
    drop: bool


class FeedbackStore:
    """The reported findings and their labels for the bench at `root`."""

    def __init__(self, root: Path) -> None:
        self._root, self._reported_store = root, PrivateStore(root, "findings.jsonl", ReportedFinding)
        self._located_labels: dict[str, list[tuple[Label, LocatedFinding]]] = {}
        labels = (*LabelStore(root).list_labels(), *LabelStore(get_private_directory(root)).list_labels())
        self._vectors: dict[str, Vector] = {}
        self._labels = {
            compute_finding_id(label.source, label.finding): label
            for label in labels
            if label.ruling in REAL_WORK_RULINGS
        }

    def _load_reported(self) -> dict[str, ReportedFinding]:
        return {
            compute_finding_id(reported.path, reported.finding): reported
            for reported in self._reported_store.read_records()
        }

    def save_findings(self, findings: Iterable[MergedFinding]) -> None:
        """Store the new `findings`, so that `label` can resolve their ids."""
        reported = self._load_reported()
        new_findings = {
            finding.id: ReportedFinding(finding.path, finding.to_finding(), finding.voices[0].lens)
            for finding in findings
            if finding.id not in reported
        }
        if new_findings:
            self._reported_store.add_records(new_findings.values())

    def has_finding(self, id: str) -> bool:
        """Return whether `id` identifies a finding that `review` reported."""
        return id in self._labels or id in self._load_reported()

    def add_label(self, id: str, ruling: Ruling, note: str | None, share: bool) -> Path:
        """Label the finding `id`. Return the label's directory: the bench root if `share`, else the private one."""
        if not self.has_finding(id):
            raise BenchError(
                f"There is no review finding `{id}`. `accepted` and `dismissed` apply to the ids that `review` "
                "prints; for a bench finding, use `caught`, `missed`, `real` or `false`."
            )
        if previous_label := self._labels.get(id):
            reported = ReportedFinding(previous_label.source, previous_label.finding, previous_label.lens or "")
        else:
            reported = self._load_reported()[id]
        label = Label(source=reported.path, finding=reported.finding, ruling=ruling, note=note, lens=reported.lens)
        private_directory = ensure_private_directory(self._root)
        LabelStore(private_directory).add_label(
            label
        )  # even with `share`, because a private label overrides a shared one
        if share:
            LabelStore(self._root).add_label(label)
        self._labels[id] = label
        return self._root if share else private_directory

    def load_embeddings(self, runner: Runner, model_name: str, explanations: Sequence[str]) -> None:
        """Embed `explanations` and the labelled findings. Sends nothing unless a finding could be folded."""
        labels = self._labels.values()
        if explanations and any(label.ruling == "dismissed" for label in labels):
            texts = [*explanations, *(label.finding.explanation for label in labels)]
            self._vectors = embed_texts(runner, model_name, texts)

    def _compute_similarity(self, first: str, second: str) -> float:
        """Return the word overlap of two explanations, or the cosine of their embeddings if that is higher."""
        first_vector, second_vector = self._vectors.get(first, ()), self._vectors.get(second, ())
        cosine = sumprod(first_vector, second_vector) if len(first_vector) == len(second_vector) else 0
        return max(compute_similarity(first, second), cosine)

    def is_dismissed(
        self, duplicates: Sequence[LocatedFinding], paths: Sequence[str], locator: QuoteLocator, is_critical: bool
    ) -> bool:
        """Return whether the label most similar to a finding is `dismissed`.

        `duplicates` are the reviewers' versions of the finding, and `paths` its file's current and previous paths.
        If `is_critical`, only labels on the same passage count.
        """
        if paths[0] not in self._located_labels:
            self._located_labels[paths[0]] = [
                (label, relocate_finding(label.finding, locator))
                for label in self._labels.values()
                if label.source in paths
            ]
        scored_labels = [
            (1 + score, label)
            for label, labelled_finding in self._located_labels[paths[0]]
            for duplicate in duplicates
            if (score := compute_duplicate_score(labelled_finding, duplicate))
        ]
        if is_critical:
            scored_labels = [(score, label) for score, label in scored_labels if score > _SAME_PASSAGE_SCORE]
        elif not scored_labels:
            explanation = duplicates[0].finding.explanation
            scored_labels = [
                (self._compute_similarity(label.finding.explanation, explanation), label)
                for label in self._labels.values()
            ]
        best_score, is_accepted = max(
            ((score, label.ruling == "accepted") for score, label in scored_labels), default=(0, True)
        )
        return best_score >= _MIN_FOLD_SCORE and not is_accepted

    def compute_acceptance_rates(self) -> list[AcceptanceRate]:
        """Return the acceptance rate of each class and rule, lowest first."""
        groups: dict[tuple[Literal["class", "rule"], str], list[Tally]] = defaultdict(list)
        for label in self._labels.values():
            tally, finding = Tally(label.source, int(label.ruling == "accepted"), 1), label.finding
            if finding.rule:
                groups["rule", f"{finding.rule} of {label.lens}" if label.lens else finding.rule].append(tally)
            if finding.kind or not finding.rule:
                groups["class", finding.kind or "(none given)"].append(tally)
        rates = {key: compute_rate(tallies) for key, tallies in groups.items()}
        rows = (
            AcceptanceRate(*key, accepted, (accepted.rate or 0) < MIN_ACCEPTANCE_RATE)
            for key, accepted in rates.items()
        )
        return sorted(rows, key=lambda row: (row.accepted.rate or 0, row.by, row.name))
