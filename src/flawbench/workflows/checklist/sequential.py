"""The stopping rule that decides when one side of a pair has enough reviews.

This is a sequential probability ratio test (Wald, 1945) with integer weights: a correct review scores +1 and an
incorrect one -3. It depends only on the counts, so stored replies give the same decision in any merge order.
benchmarks/sequential.py measures its cost and error rates.
"""

from math import ceil
from typing import Literal

from flawbench.core.records import Record

ERROR_PENALTY = 3
PASS_THRESHOLD = 3
STRICT_PASS_THRESHOLD = 12  # the "second chance" of docs/checklist.md
FAIL_THRESHOLD = -9
MAX_REVIEWS = 24

type SideDecision = Literal["pass", "fail", "flaky"]


class StoppingRule(Record, frozen=True):
    repeats: int | None = None  # a fixed number of reviews, instead of the sequential test
    is_strict: bool = False  # the side has failed before, so it must not pass by chance on a rerun

    def decide_side(self, correct_count: int, error_count: int) -> SideDecision | None:
        """Return the decision for these review counts, or None if more reviews are required."""
        if self.count_required_reviews(correct_count, error_count):
            return None
        if correct_count - ERROR_PENALTY * error_count >= self._pass_threshold:
            return "pass"
        return "fail" if error_count > ERROR_PENALTY * correct_count else "flaky"

    def count_required_reviews(self, correct_count: int, error_count: int) -> int:
        """Return the fewest further reviews that could give a decision, so that requesting them all wastes none."""
        review_count = correct_count + error_count
        if self.repeats:
            return max(0, self.repeats - review_count)
        score = correct_count - ERROR_PENALTY * error_count
        errors_to_fail = ceil((score - FAIL_THRESHOLD) / ERROR_PENALTY)
        return max(0, min(self._pass_threshold - score, errors_to_fail, MAX_REVIEWS - review_count))

    @property
    def _pass_threshold(self) -> int:
        if self.repeats:
            return min(self.repeats, STRICT_PASS_THRESHOLD) if self.is_strict else 1
        return STRICT_PASS_THRESHOLD if self.is_strict else PASS_THRESHOLD
