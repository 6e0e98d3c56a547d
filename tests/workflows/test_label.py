"""`label` with several rulings."""

from types import SimpleNamespace

import pytest

from flawbench import Bench
from flawbench.analysis.finding_references import format_flaw_reference

from support import sample_bench


@pytest.fixture
def finding_ids(root):
    """The ids of the findings about `eyes` on the flawed item and on the twin."""
    bench = Bench(sample_bench.create_bench(root, sources=1))
    bench.add_model("m", lambda prompt, _: sample_bench.flag_everything(SimpleNamespace(prompt=prompt)), "1")
    bench.run("m")
    return [group.reviews[0].findings[0].id for group in bench.explain_flaw("eyes").groups]


def test_several_rulings_are_recorded(flawbench, finding_ids):
    catch_id, flag_id = finding_ids
    assert "on the clean twin: phantom" in flawbench("explain", "eyes").stdout
    flawbench("label", f"{catch_id}:eyes", "missed", flag_id, "real")
    metrics = flawbench("report", "--format", "json").metrics
    assert (metrics["catch"]["k"], metrics["phantom"]["k"], metrics["control_findings"]["confirmed"]) == (1, 1, 1)
    assert "on the clean twin: no phantom" in flawbench("explain", "eyes").stdout


@pytest.mark.parametrize(
    "invalid_pair",
    [
        "00000000 real",
        "{flag} false",
        "{flag}:eyes real",
        "{catch}:nose caught",
        "{catch}",
        "x yes",
        "x accepted",
    ],
)
def test_one_invalid_ruling_records_nothing(root, flawbench, finding_ids, invalid_pair):
    catch_id, flag_id = finding_ids
    flawbench("label", flag_id, "real", *invalid_pair.format(catch=catch_id, flag=flag_id).split(), code=2)
    assert not (root / "labels.jsonl").exists()


@pytest.mark.parametrize("flaw_id", ["two words", "$(id)", "a;b", "it's", "%PATH%", "eyes\n", "é", "a:b", "x" * 61])
def test_unsafe_flaw_id_is_referenced_by_digest(flaw_id):
    reference = format_flaw_reference(flaw_id)
    assert len(reference) == 8 and set(reference) <= set("0123456789abcdef")


def test_real_label_at_a_planted_edit_does_not_confirm_a_similar_flag_on_the_twin(root):
    def review(prompt, documents):
        suffix = " Really." if "her brown eyes" in prompt else ""
        return {"findings": [{"quote": "eyes against the glare", "explanation": f"No sun shines at dawn.{suffix}"}]}

    bench = Bench(sample_bench.create_bench(root, sources=1))
    bench.add_model("m", review, "1")
    bench.run("m")
    variant_id, twin_id = (group.reviews[0].findings[0].id for group in bench.explain_flaw("eyes").groups)
    bench.label_finding(variant_id, "real")
    (metrics,) = bench.scorecard().reviewers
    assert (metrics.unkeyed_findings.confirmed, metrics.false_flag.k, metrics.confirmed_defects) == (1, 1, [])
    bench.label_finding(twin_id, "real")
    (metrics,) = bench.scorecard().reviewers
    assert (metrics.unkeyed_findings.confirmed, metrics.false_flag.k) == (2, 0)
