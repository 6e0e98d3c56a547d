import json
from pathlib import Path
from types import SimpleNamespace

from support import sample_bench
from support.scripted_reviewers import has_perfect_score


def get_reply_path(prompt_path):
    return Path(str(prompt_path).replace(".prompt.", ".reply."))


def write_correct_reply(prompt_path, encoding="utf-8"):
    reply = json.dumps(sample_bench.review_correctly(SimpleNamespace(prompt=prompt_path.read_text("utf-8"))), indent=1)
    get_reply_path(prompt_path).write_bytes(f"Here’s my review:\r\n```json\r\n{reply}\r\n```".encode(encoding))


def count_stored_replies(bench):
    return sum(len(path.read_bytes().splitlines()) for path in bench.glob("runs/*/replies.jsonl"))


def test_export_import_round_trip(bench, flawbench):
    flawbench("export", "-m", "reader", "-o", "out")
    batches = [sorted(directory.iterdir()) for directory in sorted((bench / "out").iterdir())]
    for batch in batches:
        character_names = sorted(sample_bench.get_character_name(path.read_text("utf-8")) for path in batch)
        assert character_names == ["Ines", "Mara", "Petra"]
    *answered_paths, unanswered_path = [path for batch in batches for path in batch]
    for path, encoding in zip(answered_paths, ["utf-8", "utf-8-sig", "utf-16", "cp1252"] * 2, strict=True):
        write_correct_reply(path, encoding)
    assert f"{unanswered_path.name}: missing" in flawbench("import", "out", code=3).stdout
    assert count_stored_replies(bench) == 8

    flawbench("export", "-m", "reader", "-o", "again")
    (reexported_path,) = (bench / "again").glob("*/*")
    write_correct_reply(reexported_path)
    flawbench("import", "out", "again", "--note", "Read by a friend.")
    assert count_stored_replies(bench) == 9
    metrics = flawbench("report", "--format", "json").metrics
    assert has_perfect_score(metrics)
    assert "Read by a friend." in metrics["notes"]
    assert flawbench("gate", "-m", "reader", "--format", "json").json["decision"] == "post_low_confidence"


def test_import_does_not_replace_stored_reply(bench, flawbench):
    flawbench("export", "-o", "out")
    prompt_paths = list((bench / "out").glob("*/*"))
    for path in prompt_paths:
        get_reply_path(path).write_text("CLEAN", "utf-8")
    flawbench("import", "out")
    for path in prompt_paths:
        write_correct_reply(path)
    assert get_reply_path(prompt_paths[0]).name in flawbench("import", "out").stderr
    catch_rate = flawbench("report", "--format", "json").metrics["catch"]
    assert (catch_rate["k"], catch_rate["n"]) == (0, 6)
    assert "not empty" in flawbench("export", "-o", "out", code=2).stderr


def test_batch_never_repeats_a_text_but_may_repeat_a_document_name(bench, flawbench):
    for key_path in (bench / "answer_keys").iterdir():
        context = 'context = ["sources/ines.md"]\n' * (key_path.stem == "mara")
        key_path.write_text(f'name = "chapter.md"\n{context}{key_path.read_text("utf-8")}', "utf-8")
    flawbench("export", "-o", "out")
    assert (len(list(bench.glob("out/*/*"))), len(list(bench.glob("out/*")))) == (9, 6)
    for directory in (bench / "out").iterdir():
        assert sum(path.read_text("utf-8").count("# Ines") for path in directory.iterdir()) == 1


def test_copied_prompt_file_is_not_imported(bench, flawbench):
    flawbench("export", "-o", "out")
    prompt_path = next(bench.glob("out/*/*.prompt.txt"))
    prompt_path.with_suffix("").with_suffix(".prompt (1).txt").write_bytes(prompt_path.read_bytes())
    flawbench("import", "out", code=3)
    assert count_stored_replies(bench) == 0
