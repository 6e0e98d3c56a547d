import pytest

from flawbench.storage.samples import allocate_sample


@pytest.mark.parametrize(
    ("fresh", "unversioned", "finished", "expected_sample"),
    [(False, False, True, 0), (False, True, False, 0), (False, True, True, 1), (True, False, False, 1)],
)
def test_new_sample_requires_fresh_or_finished_unversioned_run(fresh, unversioned, finished, expected_sample):
    assert allocate_sample(0, [0], fresh=fresh, unversioned=unversioned, finished=finished) == expected_sample


@pytest.mark.parametrize(
    ("current_sample", "used_samples", "descending", "expected_sample"),
    [(0, [], False, 0), (2, [0, 1], False, 2), (0, [0, 2], False, 3), (-1, [], True, -1), (-2, [-2], True, -3)],
)
def test_new_sample_is_beyond_all_used_samples(current_sample, used_samples, descending, expected_sample):
    options = {"fresh": True, "unversioned": False, "finished": True, "descending": descending}
    assert allocate_sample(current_sample, used_samples, **options) == expected_sample
