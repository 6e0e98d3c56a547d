import re

import pytest

from flawbench.inference.lenses import list_lens_names, load_lens
from flawbench.planting.drafting import classes

from support.drafts import answer_draft_prompt, build_rulings, script_drafts
from support.paths import REPOSITORY

STORY = "Nobody had told Ines about the fire.\n\n" + "The road went on. " * 40 + "\n\nInes asked about the weather.\n"
PROPOSAL = {
    "class": "Knowledge",
    "find": "asked about the weather",
    "replace": "asked who had started the fire",
    "anchors": ["Nobody had told Ines about the fire."],
    "expect": "Ines knows of the fire, though nobody has told her.",
    "keywords": ["could not know"],
}


@pytest.fixture
def story_bench(flawbench, workspace):
    flawbench("init", workspace.write_file("story.md", STORY))


def test_draft_writes_key_and_rerun_sends_no_request(flawbench, workspace, provider, story_bench):
    script_drafts(provider, PROPOSAL, PROPOSAL)
    assert re.search(r"\b4 (call|request)s\b", flawbench("plant", "--draft", "gpt", "--dry-run").stdout)
    assert not provider.requests
    assert not any(name.startswith(("sources", "answer_keys", "runs")) for name in workspace.read_files())
    flawbench("plant", "--draft", "gpt")
    (flaw,) = workspace.read_flaws()
    assert (flaw["class"], flaw["replace"]) == ("knowledge", PROPOSAL["replace"])
    flawbench("build")
    assert len(workspace.read_files("items")) == 1
    keys = workspace.read_files("answer_keys")
    flawbench("plant", "--draft", "gpt")
    assert len(provider.requests) == 4
    assert workspace.read_files("answer_keys") == keys


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"find": "asked about the harvest"}, "`find`"),
        ({"find": "The road went on."}, "40"),
        ({"replace": PROPOSAL["find"]}, "`replace`"),
        ({"anchors": []}, "`anchors`"),
        ({"anchors": ["about the weather"]}, "anchor"),
        ({"anchors": [*PROPOSAL["anchors"], "An invented line."]}, "An invented line."),
        ({"expect": " "}, "`expect`"),
        ({"class": "vibes"}, "`class`"),
        ({"edits": []}, "`edits`"),
        ({"find": 3}, "Expected `str`"),
    ],
)
def test_invalid_proposal_is_declined_with_reason(flawbench, workspace, provider, story_bench, change, reason):
    script_drafts(provider, PROPOSAL | change)
    assert reason in flawbench("plant", "--draft", "gpt").stdout
    assert not workspace.read_keys()


def test_drafted_code_must_parse(flawbench, workspace, provider):
    flawbench("init", *workspace.copy_starter_sources("rate_limiter.py"))
    syntax_error = {"find": "if len(expiries) >= self._limit:", "replace": "if len(expiries >:", "anchors": ["import"]}
    script_drafts(provider, PROPOSAL | syntax_error)
    assert "does not parse" in flawbench("plant", "--draft", "gpt").stdout


def test_proposal_cannot_set_command_or_path(flawbench, workspace, provider, story_bench):
    script_drafts(provider, PROPOSAL | {"test": ["touch", "x"], "id": "../x", "source": "../x"})
    flawbench("plant", "--draft", "gpt")
    (flaw,) = workspace.read_flaws()
    assert "test" not in flaw
    assert flaw["id"] == "draft-gpt-1"


def test_unparsable_reply_exits_incomplete_and_is_retried(flawbench, workspace, provider, story_bench):
    provider.script = lambda request: "I would rather write a poem."
    assert "no draft" in flawbench("plant", "--draft", "gpt", code=3).stdout
    script_drafts(provider, PROPOSAL)
    flawbench("plant", "--draft", "gpt")
    assert len(workspace.read_flaws()) == 1


def test_report_notes_self_drafted_flaws_under_any_alias(flawbench, provider, story_bench):
    script_drafts(provider, PROPOSAL)
    flawbench("plant", "--draft", "gpt")
    provider.script = lambda request: {"findings": []}
    for model in ("gpt", provider.requests[0].model):
        assert "drafted 1 flaw" in flawbench("run", "--model", model).output
    assert "drafted" not in flawbench("run", "--model", "claude").output


@pytest.mark.parametrize(
    ("marker", "answer", "reason"),
    [
        ("<comments>", "yes", "not refuted"),
        ("<comments>", "no", "not confirmed"),
        ("<comments>", "unsure", "not "),
        ("excerpts.txt", "yes", "spotted by style"),
    ],
)
def test_draft_that_fails_a_check_is_declined(flawbench, workspace, provider, story_bench, marker, answer, reason):
    provider.script = lambda request: (
        build_rulings(request.prompt, lambda line: answer)
        if marker in request.prompt
        else answer_draft_prompt(request.prompt, [PROPOSAL])
    )
    assert reason in flawbench("plant", "--draft", "gpt").stdout
    assert not workspace.read_keys()


def test_failed_check_keeps_nothing_and_checks_are_blind(flawbench, workspace, provider, story_bench):
    provider.script = lambda request: {"flaws": [PROPOSAL]}
    flawbench("plant", "--draft", "gpt", "--judge", "claude", code=3)
    assert not workspace.read_keys()
    script_drafts(provider, PROPOSAL)
    flawbench("plant", "--draft", "gpt", "--judge", "claude")
    draft, *checks = provider.requests
    assert len(workspace.read_flaws()) == 1
    assert draft.model not in {check.model for check in checks}
    assert not any(PROPOSAL["find"] in check.prompt and PROPOSAL["replace"] in check.prompt for check in checks)


def test_flaw_may_edit_an_earlier_chapter_and_drafter_reads_later_ones(flawbench, workspace, provider):
    filler = "She said that he had told her of the road, and it was long. " * 15
    chapters = ["Ines hid a key under the stone. Ines trusted that key.", "Ines fetched the hidden key.", "It snowed."]
    book = "".join(f"# Chapter {number}\n\n{text}\n\n{filler}\n\n" for number, text in enumerate(chapters, 1))
    flawbench("init", workspace.write_file("book.md", book))
    proposal = {
        "class": "setup-payoff",
        "edits": [
            {"find": "Ines hid a key under the stone. ", "replace": ""},
            {"find": "that key", "replace": "nobody"},
        ],
        "anchors": ["Ines fetched the hidden key."],
        "expect": "No key was ever hidden.",
    }
    provider.script = lambda request: answer_draft_prompt(request.prompt, [proposal])
    flawbench("plant", "--draft", "gpt")
    (flaw,) = workspace.read_flaws()  # chapter 1 lacks the anchor, and in chapter 3 the flaw does not show
    assert flaw["class"] == "deleted-setup"
    assert [edit["file"].rpartition("/")[2] for edit in flaw["edit"]] == ["part-01.txt"] * 2
    drafts = [request.prompt for request in provider.requests if "flaws to plant" in request.prompt]
    assert [[prompt.count(text) for text in chapters] for prompt in drafts] == [[1, 1, 1]] * 3
    listing = flawbench("plant", "--show").stdout
    assert "At part-01.txt, line 3" in listing
    assert "Evidence, line 3: Ines fetched the hidden key." in listing


def test_hard_mode_keeps_what_the_probe_misses_and_never_scores_the_probe(flawbench, workspace, provider, story_bench):
    subtle = PROPOSAL | {"find": "about the fire.\n\nThe", "replace": "about the fire.\n\nA", "anchors": ["Nobody"]}
    subtle |= {"expect": "The road is new.", "keywords": ["new road"], "class": "world-rule"}
    obvious = PROPOSAL | {"anchors": ["Ines asked"], "find": "about the weather", "replace": "who started it"}
    finding = {"quote": "Ines asked who started it.", "explanation": "An objection in words that the key lacks."}
    provider.script = lambda request: (
        {"findings": [finding]}
        if "Review this document" in request.prompt
        else answer_draft_prompt(request.prompt, [obvious, subtle])
    )
    assert "proposal 1 declined: the probe" in flawbench("plant", "--draft", "gpt", "--hard", "claude").stdout
    (flaw,) = workspace.read_flaws()
    assert flaw["class"] == "world-rule"
    request_count = len(provider.requests)
    assert "probe" in flawbench("run", "--model", "claude", "--no-judge").output
    assert len(provider.requests) == request_count + 2


@pytest.mark.parametrize(("answer", "key_count"), [("yes", 1), ("no", 0), ("unsure", 0)])
def test_hard_mode_requires_a_confirmed_witness(flawbench, workspace, provider, story_bench, answer, key_count):
    provider.script = lambda request: (
        build_rulings(request.prompt, lambda line: answer)
        if "quotes a witness" in request.prompt
        else answer_draft_prompt(request.prompt, [PROPOSAL])
    )
    output = flawbench("plant", "--draft", "gpt", "--hard", "claude").stdout
    assert len(workspace.read_keys()) == key_count
    assert ("relies on what was removed" in output) == (not key_count)
    (prompt,) = (request.prompt for request in provider.requests if "quotes a witness" in request.prompt)
    assert PROPOSAL["replace"] in prompt
    assert PROPOSAL["find"] not in prompt
    assert f'"quote":"{PROPOSAL["anchors"][0]}"' in prompt


def test_hard_mode_skips_a_source_on_which_the_probe_misses_a_flaw(flawbench, workspace, provider, story_bench):
    script_drafts(provider, PROPOSAL)
    flawbench("plant", "--draft", "gpt")
    assert "already misses 1 flaw" in flawbench("plant", "--draft", "gpt", "--hard", "claude").stdout
    assert len(provider.requests) == 5


def test_shipped_lenses_claim_every_drafted_class():
    claimed = {kind for name in list_lens_names(REPOSITORY) for kind in load_lens(REPOSITORY, name).classes}
    drafted = classes.FICTION_CLASSES | classes.CONTRACT_CLASSES | classes.PAPER_CLASSES | classes.CODE_CLASSES
    assert drafted.keys() <= claimed


def test_show_previews_flaws_without_writing(flawbench, workspace):
    flawbench("init", *workspace.copy_starter_sources("services-agreement.txt"))
    files = workspace.read_files()
    preview = flawbench("plant", "--show").stdout
    assert workspace.read_files() == files
    flawbench("plant")
    assert preview.startswith(flawbench("plant", "--show").stdout)
    assert all(f"[{flaw['id']}]" in preview for flaw in workspace.read_flaws())
