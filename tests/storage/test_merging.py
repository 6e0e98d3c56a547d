"""Stored data gives one result in any merge direction and line order, and after an interruption at any point."""

from itertools import count
from random import Random

import msgspec
import pytest

from flawbench.api import Bench
from flawbench.core.jsonl import JsonlLog
from flawbench.core.records import Finding
from flawbench.storage.labels import Label, LabelStore
from flawbench.storage.rulings import RulingStore, StoredRuling

from support import sample_bench
from support.git import commit_all, run_git

FINDING = Finding(explanation="The tide is wrong.", quote="The tide")


def open_bench(root, review=None):
    bench = Bench(root)
    bench.add_model("bot", review or (lambda *_: pytest.fail("sent a request")), version="1")
    return bench


def review_correctly(prompt, documents):
    flaw_id = sample_bench.find_flaw_id(prompt)
    return sample_bench.make_flawed_reply(sample_bench.FINDINGS[flaw_id]) if flaw_id else sample_bench.CLEAN


def summarize_results(root):
    bench = open_bench(root)
    return msgspec.to_builtins(
        [
            bench.scorecard(),
            bench.gate("bot"),
            [label.ruling for label in LabelStore(root).list_labels()],
            RulingStore(root).list_rulings(),
        ]
    )


def record_rulings(root, is_real):
    LabelStore(root).add_label(Label(source="a", finding=FINDING, ruling="real" if is_real else "false"))
    answer = "yes" if is_real else "no"
    ruling = StoredRuling(question="flag", answer=answer, authority="execution", model="m", source="a", finding=FINDING)
    RulingStore(root).add_rulings([ruling])


def test_merge_direction_does_not_matter_and_every_reply_counts(bench):
    run_git(bench, "init", "-qb", "main")
    commit_all(bench)
    for branch, review in (("good", review_correctly), ("blind", lambda *_: sample_bench.CLEAN)):
        run_git(bench, "checkout", "-qb", branch, "main")
        open_bench(bench, review).run("bot")
        record_rulings(bench, is_real=branch == "blind")
        commit_all(bench)
    results = []
    for ours, theirs in (("good", "blind"), ("blind", "good")):
        run_git(bench, "checkout", "-q", "--detach", ours)
        run_git(bench, "merge", "--no-edit", theirs)
        results.append(summarize_results(bench))
    assert results[0] == results[1]
    scorecard, _, labels, rulings = results[0]
    assert (scorecard["reviewers"][0]["catch"]["k"], scorecard["reviewers"][0]["catch"]["n"]) == (6, 12)
    assert (labels, [ruling["answer"] for ruling in rulings]) == (["real"], ["yes"])


@pytest.mark.parametrize("seed", range(4))
def test_order_and_duplication_of_lines_do_not_matter(tmp_path, seed):
    random, lines_by_path = Random(seed), {}

    def review_randomly(prompt, documents):
        return random.choice([review_correctly(prompt, documents), sample_bench.CLEAN, "I'm sorry, I can't."])

    for branch in range(3):
        root = sample_bench.create_bench(tmp_path / str(branch), sources=1)
        for _ in range(2):
            open_bench(root, review_randomly).run("bot", repeats=random.randint(1, 3), fresh=random.random() < 0.3)
        record_rulings(root, is_real=random.random() < 0.5)
        for path in root.rglob("*.jsonl"):
            lines_by_path.setdefault(path.relative_to(root), []).extend(path.read_bytes().splitlines(keepends=True))
    results = []
    for _ in range(5):
        for path, lines in lines_by_path.items():
            merged_lines = [*lines, *random.sample(lines, 2), b"=======\n"]
            (root / path).write_bytes(b"".join(random.sample(merged_lines, len(merged_lines))))
        results.append(summarize_results(root))
    assert all(result == results[0] for result in results)


@pytest.mark.parametrize("seed", range(12))
def test_interruption_at_any_write_resends_only_unsaved_requests(root, monkeypatch, seed):
    """Write number `seed % 4` is a plan or one of three replies. It stops after a random number of bytes."""
    sample_bench.create_bench(root, sources=1)
    append, write_numbers, prompts = JsonlLog.append, count(), []

    def append_until_interrupted(log, record):
        if (write_number := next(write_numbers)) < seed % 4:
            return append(log, record)
        if write_number == seed % 4:
            line = msgspec.json.encode(record)
            with log.path.open("ab") as file:
                file.write(line[: Random(seed).randrange(len(line))])
        raise OSError("killed")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="killed"):
        patch.setattr(JsonlLog, "append", append_until_interrupted)
        open_bench(root, review_correctly).run("bot")
    bench = open_bench(root, lambda prompt, documents: prompts.append(prompt) or review_correctly(prompt, documents))
    (metrics,) = bench.run("bot").reviewers
    assert len(prompts) == 3 - max(seed % 4 - 1, 0)
    assert (metrics.catch.k, metrics.catch.n, metrics.false_flag.k, metrics.false_flag.n) == (2, 2, 0, 1)


@pytest.mark.parametrize("seed", range(5))
def test_lines_that_git_inserts_during_a_run_are_kept_and_read_once(tmp_path, seed):
    random, path = Random(seed), tmp_path / "log.jsonl"
    path.touch()
    log, known_numbers = JsonlLog(path, dict), []
    for number in range(40):
        if random.random() < 0.5:
            log.append({"n": number})
            known_numbers.append(number)
        else:
            lines = path.read_bytes().splitlines(keepends=True)
            lines.insert(random.randint(0, len(lines)), b'{"n":%d}\n' % number)
            path.write_bytes(b"".join(lines))
        if random.random() < 0.3 or number == 39:
            known_numbers += [record["n"] for record in log.read_new()]
    assert sorted(known_numbers) == sorted(record["n"] for record in JsonlLog(path, dict).read_new()) == [*range(40)]
