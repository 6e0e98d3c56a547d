import pytest

from support.git import commit_all, run_git

PADDING = "".join(f"\n\ndef helper_{number}():\n    return {number}\n" for number in range(5))
FLAWED = f"def last(items):\n    return items[len(items)]\n{PADDING}\n\ndef first(items):\n    return items[1]\n"
FIXED = FLAWED.replace("len(items)]", "len(items) - 1]").replace("items[1]", "items[0]")


@pytest.fixture
def create_commit(workspace):
    def commit_files(message, files):
        for name, text in files.items():
            workspace.write_file(name, text)
        return commit_all(workspace.work_directory, message)

    run_git(workspace.work_directory, "init")
    commit_files("Start", {"src/lïsts.py": FLAWED, "src/main.py": "print(1)\n"})
    return commit_files


def test_multi_hunk_fix_becomes_one_flaw_independent_of_repository(flawbench, workspace, create_commit):
    sha = create_commit("Fix off-by-one indexes\n\nSigned-off-by: A <a@example.com>", {"src/lïsts.py": FIXED})
    create_commit("Move on", {"src/lïsts.py": "pass\n"})
    flawbench("init", workspace.work_directory)
    flawbench("plant", "--commit", sha[:8], "--rule", "2b")
    workspace.work_directory.rename(workspace.work_directory.with_name("moved"))
    flawbench("build")
    (flaw,) = workspace.read_flaws()
    assert (flaw["rule"], len(flaw["edit"])) == ("2b", 2)
    assert flaw["expect"].startswith("Fix off-by-one indexes")
    assert "example.com" not in flaw["expect"]
    assert list(workspace.read_files("items").values()) == [FLAWED.encode()]
    assert list(workspace.read_files("controls").values()) == [FIXED.encode()]


def test_context_excludes_tests_and_secrets(flawbench, workspace, create_commit):
    others = {"src/main.py": "print(2)\n", "tests/test_lists.py": "assert 1\n", ".env": "KEY=1\n", "a.png": b"\x89\0"}
    create_commit("Fix", {"src/lïsts.py": FIXED, **others})
    result = flawbench("plant", "--commit", "HEAD", "--repo", workspace.work_directory, "--context")
    (key,) = workspace.read_keys().values()
    assert key["source"].endswith("src/lïsts.py")
    assert [path.rpartition("/")[2] for path in key["context"]] == ["main.py"]
    assert ".env: may hold a secret" in result.stdout
    flawbench("build")


def test_each_file_of_a_commit_can_be_planted_once(flawbench, workspace, create_commit):
    create_commit("Fix", {"src/lïsts.py": FIXED, "src/main.py": "print(2)\n"})
    plant_arguments = ["plant", "--commit", "HEAD", "--repo", workspace.work_directory]
    flawbench(*plant_arguments)
    flawbench(*plant_arguments, "--file", "src/main.py")
    before = workspace.read_files()
    assert "already contains this fix" in flawbench(*plant_arguments).stdout
    assert workspace.read_files() == before
    flawbench(*plant_arguments, "--rule", "1a", "--expect", "The last row is dropped.")
    assert ("1a", "The last row is dropped.") in [(flaw.get("rule"), flaw["expect"]) for flaw in workspace.read_flaws()]
    before = workspace.read_files()
    for option in ("--rule", "--expect"):
        assert "Edit it there" in flawbench(*plant_arguments, option, "1b", code=2).stderr
    assert workspace.read_files() == before
    flawbench("build")
    assert len(workspace.read_files("items")) == len(workspace.read_flaws()) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--commit", "nonsense"], "`nonsense`"),
        (["--commit=--output=leak"], "no commit `--output=leak`"),
        (["--commit", "HEAD~1"], "has no parent"),
        (["--commit", "HEAD"], "no flaw to plant"),
        (["--commit", "HEAD", "--file", "src/nwe.py"], "src/new.py"),
    ],
)
def test_unusable_commit_is_rejected(flawbench, workspace, create_commit, arguments, message):
    create_commit("Add a file, and change line ends", {"src/new.py": "pass\n", "src/main.py": "print(1)\r\n"})
    assert message in flawbench("plant", *arguments, "--repo", workspace.work_directory, code=2).stderr
    assert not workspace.read_files()


@pytest.mark.parametrize(
    ("flawed", "fixed"),
    [
        (FLAWED, FIXED),
        ("a = 1\n", "check()\na = 1\n"),
        ("a = 1\nb = 2\n", "a = 1\n"),
        ("a = 1", "a = 2\n"),
        ("go()\n" * 5, "go()\n" * 6),
        ("go()\n" * 300 + "stop()\n" + "go()\n" * 300, "go()\n" * 600),
    ],
    ids=["hunks", "insertion", "deletion", "last line", "repeated lines", "many repeated lines"],
)
def test_pair_round_trips_under_neutral_name(flawbench, workspace, flawed, fixed):
    flawbench(
        "plant", "--pair", workspace.write_file("bad.py", flawed), workspace.write_file("good.py", fixed), "--rule", "3"
    )
    flawbench("build")
    assert list(workspace.read_files("items").values()) == [flawed.encode()]
    assert list(workspace.read_files("controls").values()) == [fixed.encode()]
    assert [key["source"].rpartition("/")[2] for key in workspace.read_keys().values()] == ["main.py"]


def test_prose_pair_edit_covers_only_changed_words(flawbench, workspace):
    fixed = workspace.write_file("good.md", "She had green eyes. Later her green eyes closed, and the day was done.\n")
    flawed = workspace.write_file("bad.md", fixed.read_text("utf-8").replace("her green", "her brown").encode("utf-16"))
    flawbench("plant", "--pair", flawed, fixed, "--expect", "The colour changes.", "--class", "continuity")
    (flaw,) = workspace.read_flaws()
    assert (flaw["find"], flaw["replace"]) == ("her green eyes", "her brown eyes")
    assert (flaw["class"], flaw["expect"]) == ("continuity", "The colour changes.")


@pytest.mark.parametrize(
    ("flawed", "message"),
    [
        ("".join(f"x{number} = {number}\r\n" for number in range(100)), "identical text"),
        ("".join(f"x{number} = {number * (number % 2)}\n" for number in range(100)), "over the limit of 40"),
        ("key = 'ghp_" + "a1" * 18 + "'\n", "may hold a secret"),
        ("", "contains no text"),
    ],
    ids=["same", "rewrite", "secret", "empty"],
)
def test_unusable_pair_is_rejected(flawbench, workspace, flawed, message):
    fixed = workspace.write_file("good.py", "".join(f"x{number} = {number}\n" for number in range(100)))
    assert message in flawbench("plant", "--pair", workspace.write_file("bad.py", flawed), fixed, code=2).stderr
    assert not workspace.read_files()


@pytest.mark.parametrize("token", ["ghp_" + "a1" * 18, "9f8a" + "7b6c5d4e3f2a1b" * 2])
def test_token_in_commit_message_is_omitted_from_key(flawbench, workspace, create_commit, token):
    create_commit(f"Fix indexes\n\nTested with {token}", {"src/lïsts.py": FIXED})
    output = flawbench("plant", "--commit", "HEAD", "--repo", workspace.work_directory).output
    assert token[-12:] not in output + workspace.read_flaws()[0]["expect"]


def test_fix_stored_with_other_hunk_boundaries_is_not_planted_again(flawbench, workspace):
    pair = workspace.write_file("bad.py", "a = 1\nb = 2\n"), workspace.write_file("good.py", "a = 1\nb = 3\n")
    flawbench("plant", "--pair", *pair)
    (key_name,) = workspace.read_keys()
    for field in ("find", "replace"):
        workspace.replace_text(f"answer_keys/{key_name}", f'{field} = "', f'{field} = "b = ')
    before = workspace.read_files()
    flawbench("plant", "--pair", *pair)
    assert workspace.read_files() == before
