import pytest


@pytest.mark.parametrize(
    "arguments", [["--seed", 5], ["--resample"], ["--only", "ashgill-4"], ["--flaws", 1], ["--all"]]
)
def test_plant_never_overwrites_user_files(flawbench, workspace, arguments):
    workspace.copy_story()
    flawbench("init", workspace.work_directory)
    user_files = {"answer_keys/work-ashgill-3.toml": 'source = "sources/mine.md"\n', "sources/mine.md": "Mine.\n"}
    user_files["sources/work/ashgill-3.md"] = "Mine too.\n"
    for name, text in user_files.items():
        (workspace.root / name).parent.mkdir(parents=True, exist_ok=True)
        workspace.append_text(name, text)
    flawbench("plant")
    edited_files = ["answer_keys/work-ashgill-1.toml", "sources/work/ashgill-2.md"]
    for name in edited_files:
        workspace.append_text(name, "\n# A note of mine\n")
    before = workspace.read_files()
    flawbench("plant", *arguments)
    flawbench("build")
    after = workspace.read_files()
    assert [name for name in [*user_files, *edited_files] if after[name] != before[name]] == []
    assert {name: after[name].decode() for name in user_files} == user_files


def test_key_converted_to_crlf_counts_as_unmodified(flawbench, workspace):
    flawbench("init", workspace.copy_story()[0])
    flawbench("plant")
    workspace.replace_text("answer_keys/ashgill-1.toml", "\n", "\r\n")
    assert "answer_keys/ashgill-1.toml" not in flawbench("plant", "--seed", 2).stdout


def test_invalid_manifest_is_rejected_without_deleting_files(flawbench, workspace):
    first, *_ = workspace.copy_story()
    flawbench("init", first)
    flawbench("plant")
    workspace.replace_text("answer_keys/planted.json", '"sources/ashgill-1.md"', '"../work/ashgill-1.md"')
    assert "../work/ashgill-1.md" in flawbench("plant", "--resample", code=2).stderr
    assert first.exists()
    workspace.append_text("answer_keys/planted.json", "<<<<<<<")
    assert "planted.json" in flawbench("plant", code=2).stderr
