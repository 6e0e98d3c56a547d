"""Selects the judge's requests that can be sent while other reviews are still in flight.

Only a request whose prompt can no longer change is selected, so the judging step later finds its reply stored.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence, Set
from typing import Any

from flawbench.analysis.grading import RunGrader
from flawbench.analysis.verification_sample import select_verification_sample
from flawbench.core.records import collect_flaws
from flawbench.dataset.provenance import has_weak_key
from flawbench.inference.runner import ReviewRequest
from flawbench.storage.run_selection import iterate_requests
from flawbench.workflows.verify.workflow import Verifier

type Request = ReviewRequest[Any]


class JudgeOverlap:
    def __init__(
        self,
        verifiers: Sequence[Verifier],
        pending_reviews: Sequence[Request],
        pending_descriptions: Sequence[Request],
        prepare_grader: Callable[[], RunGrader],
    ) -> None:
        """`prepare_grader` is called once, when all descriptions have arrived. It applies them to the keys."""
        self._verifiers, self._prepare_grader = verifiers, prepare_grader
        self._run_grader: RunGrader | None = None
        self._pending_descriptions = {request.item.id for request in pending_descriptions}
        self._pending_counts = Counter(request.item.source for request in pending_reviews)
        self._completed_sources: set[str] = set()

    def select_requests(self, completed_requests: Sequence[Request]) -> list[Request]:
        """Register `completed_requests`, and return the requests on the sources whose reviews are now all in."""
        for request in completed_requests:
            if request.private:
                self._pending_descriptions.discard(request.item.id)
            else:
                self._pending_counts[source := request.item.source] -= 1
                if not self._pending_counts[source]:
                    self._completed_sources.add(source)
        if self._pending_descriptions or not self._completed_sources:
            return []
        run_grader = self._run_grader = self._run_grader or self._prepare_grader()
        sources, self._completed_sources = self._completed_sources, set()
        return [
            request
            for verifier in self._verifiers
            for request in verifier.drop_futile_requests(list(_iter_final_requests(verifier, run_grader, sources)))
        ]


def _iter_final_requests(verifier: Verifier, run_grader: RunGrader, sources: Set[str]) -> Iterator[Request]:
    items = [item for item in run_grader.items if item.source in sources]
    reviews_by_run = [
        [
            run_grader.grade_review(*request)
            for request in iterate_requests(selection, [item for item in items if selection.scope.covers_item(item)])
        ]
        for selection in verifier.run_selections
    ]
    due = verifier.create_due_requests(run_grader, reviews_by_run, "catch")
    # The probes in requests on flags quote the reviews of weak keys. Those on variants depend on rulings on catches.
    if not any(map(has_weak_key, collect_flaws(run_grader.items).values())):
        final_ids = {item.id for item in items if item.control in ("own", "outside")}
        final_ids &= select_verification_sample(run_grader.items)
        flag_requests = verifier.create_due_requests(run_grader, reviews_by_run, "flag")
        due += [entry for entry in flag_requests if entry.cases and entry.cases[0].item in final_ids]
    for entry in due:
        # A request that holds only probes gains cases, or becomes unnecessary, as other sources complete.
        if entry.request.item.source in sources and any(case.expected is None for case in entry.cases):
            yield entry.request
