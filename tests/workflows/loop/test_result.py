from types import SimpleNamespace

import pytest

from flawbench.workflows.loop.result import determine_verdict


@pytest.mark.parametrize(
    ("critical_counts", "finding_counts", "expected"),
    [
        ([0], [0], "converged"),
        ([3, 1, 0], [5, 3, 2], "converged"),
        ([1, 0], [1, 1], "converged"),
        ([2], [2], "undecided"),
        ([5, 3, 1], [5, 3, 1], "undecided"),
        ([3, 1, 1], [3, 1, 1], "diverged"),
        ([3, 1, 2], [3, 1, 2], "diverged"),
        ([0, 0, 0], [2, 2, 2], "diverged"),
        ([1, 0, 0], [2, 4, 8], "diverged"),
    ],
)
def test_verdict_follows_finding_counts(critical_counts, finding_counts, expected):
    rounds = [
        SimpleNamespace(criticals=critical_count, findings=finding_count)
        for critical_count, finding_count in zip(critical_counts, finding_counts, strict=True)
    ]
    assert determine_verdict(rounds) == expected
