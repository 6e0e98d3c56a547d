"""Building items from sources and answer keys, and the errors for invalid input."""

import shutil

import pytest

from flawbench.dataset.build import build_dataset

from support.paths import DATA_DIRECTORY, REPOSITORY

TEXT = "Zoë said, “It’s late.”\nThe café closed at nine\nand the street went dark.\nShe left at nine.\n"


def write_bench(root, *flaws, text=TEXT, key_header="", name="a.md"):
    for directory in ("sources", "answer_keys"):
        (root / directory).mkdir(exist_ok=True)
    (root / "sources" / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    tables = (
        f'[[flaw]]\nid = "f{number}"\nclass = "c"\nexpect = "e"\n{body}\n' for number, body in enumerate(flaws, 1)
    )
    (root / "answer_keys" / "a.toml").write_text(f'source = "sources/{name}"\n{key_header}\n{"".join(tables)}', "utf-8")


def read_files(root, directory):
    return {path.name: path.read_bytes() for path in (root / directory).iterdir()}


def test_committed_items_match_the_build():
    committed = {
        f"{directory}/{name}": content
        for directory in ("items", "controls")
        for name, content in read_files(REPOSITORY, directory).items()
    }
    assert committed == build_dataset(REPOSITORY).files, "run `python bench.py build`"


def test_labelled_review_data_builds(root, flawbench):
    shutil.copytree(DATA_DIRECTORY / "reviews", root, dirs_exist_ok=True)
    flawbench("build")
    assert (len(read_files(root, "items")), len(read_files(root, "controls"))) == (12, 6)
    assert sum(len(item.targets) for item in build_dataset(root).items if item.twin) == 36


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_encoding_and_line_endings_are_preserved(root, flawbench, encoding, newline):
    def encode_text(text):
        return text.replace("\n", newline).encode(encoding)

    write_bench(root, 'find = "left at nine"\nreplace = "left at\\nten"', text=encode_text(TEXT))
    flawbench("build")
    assert list(read_files(root, "controls").values()) == [encode_text(TEXT)]
    assert list(read_files(root, "items").values()) == [encode_text(TEXT.replace("left at nine", "left at\nten"))]
    assert build_dataset(root).items[-1].text == TEXT


@pytest.mark.parametrize(
    ("edit", "before", "after"),
    [
        ("find = '''\"It's late.\"'''\nreplace = '''\"It's early.\"'''", "late", "early"),
        ('find = "at nine and the street"\nreplace = "at nine and the alley"', "street", "alley"),
        ('find = "cafe\\u0301 closed"\nreplace = "cafe\\u0301 opened"', "closed", "opened"),
    ],
    ids=["straight quotes", "wrapped line", "decomposed accent"],
)
def test_retyped_passage_matches_and_preserves_source_typography(root, edit, before, after):
    write_bench(root, edit)
    assert build_dataset(root).items[0].text == TEXT.replace(before, after)


def test_deletion_can_be_anchored_in_a_context_document(root):
    write_bench(
        root, 'find = "She left at nine.\\n"\nreplace = ""\nanchors = ["came back"]', key_header='context = ["b.md"]'
    )
    (root / "b.md").write_text("At ten she came back.\n", "utf-8")
    variant, twin = build_dataset(root).items
    for item, edited in ((variant, ""), (twin, "She left at nine.\n")):
        (target,) = item.targets
        assert [item.text[slice(*span)] for span in (*target.edits, *target.anchors)] == [edited, "came back"]
        assert [document.name for document in item.documents] == ["a.md", "b.md"]


def test_target_spans_resolve_to_file_locations(root):
    write_bench(
        root,
        'find = "dark"\nreplace = "dim"\nanchors = ["came back"]',
        key_header='name = "x.md"\ncontext = ["notes/b.md"]',
    )
    (root / "notes").mkdir()
    (root / "notes" / "b.md").write_text("At ten\nshe came back.\n", "utf-8")
    variant, _ = build_dataset(root).items
    (target,) = variant.targets
    locations = [variant.resolve_location(span) for span in (*target.edits, *target.anchors)]
    assert [
        (location.document.name, location.path, location.line, location.document.text[slice(*location.span)])
        for location in locations
    ] == [("x.md", "sources/a.md", 3, "dim"), ("b.md", "notes/b.md", 2, "came back")]


def test_flaws_with_the_same_variant_share_an_item(root):
    hunks = '[[flaw.edit]]\nfind = "Zoë"\nreplace = "Christabel"\n[[flaw.edit]]\nfind = "dark"\nreplace = "dim"'
    write_bench(root, f'variant = "a"\n{hunks}', 'variant = "a"\nfind = "closed"\nreplace = "shut"')
    variant, _ = build_dataset(root).items
    edited_texts = [[variant.text[slice(*span)] for span in target.edits] for target in variant.targets]
    assert edited_texts == [["Christabel", "dim"], ["shut"]]


def test_all_key_errors_are_reported_and_previous_build_is_kept(root, flawbench):
    write_bench(root, 'find = "closed"\nreplace = "opened"')
    flawbench("build")
    previous_items = read_files(root, "items")
    write_bench(
        root,
        'find = "the streets went dark"\nreplace = ""',
        'find = "at nine"\nreplace = "at ten"',
        'find = "café closed"\nreplace = "bar closed"\nvariant = "v"',
        'find = "closed at"\nreplace = "shut at"\nvariant = "v"',
        'find = "She left"\nreplace = "He left"\nanchors = ["She left at"]',
        'find = "late"\nreplace = "early"\nkeyword = ["time"]',
        'find = "late"\nreplace = "late"',
    )
    output = flawbench("build", code=2).output
    for flaw, problem in [
        ("f1", '`find` is not in sources/a.md. Closest, line 3: "the street went dark.'),
        ("f2", "`find` occurs 2 times in sources/a.md (lines 2, 4). Lengthen"),
        ("f4", 'its edit overlaps that of flaw "f3"'),
        ("f5", 'the anchor "She left at" is changed by an edit'),
        ("f6", "unknown field `keyword`."),
        ("f7", "`replace` is the same as `find`"),
    ]:
        assert f'answer_keys/a.toml, flaw "{flaw}": {problem}' in output
    assert "`keywords`" in output
    assert read_files(root, "items") == previous_items


def test_build_deletes_only_unmodified_generated_files(root, flawbench):
    write_bench(root, 'find = "closed"\nreplace = "opened"', 'find = "dark"\nreplace = "dim"')
    flawbench("build")
    edited, stale = sorted((root / "items").iterdir())
    edited.write_text("my notes on this item", "utf-8")
    (root / "items" / "0123456789ab.md").write_text("mine", "utf-8")
    write_bench(root)
    flawbench("build")
    assert not stale.exists()
    assert set(read_files(root, "items").values()) == {b"my notes on this item", b"mine"}


def test_source_without_answer_key_is_reported(bench, flawbench):
    (bench / "sources" / "stray.md").write_text("Nobody keyed this.", "utf-8")
    assert "sources/stray.md" in flawbench("build").output


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("answer_keys/mara.toml", "", "`source` is missing"),
        ("answer_keys/mara.toml", "source = “sources/mara.md”", "straight quotes"),
        ("answer_keys/mara.toml", 'source = "sources\\mara.md"', "'single quotes'"),
        ("answer_keys/mara.toml", 'source = "sources/missing.md"', "sources/missing.md"),
        ("answer_keys/mara.toml", "a = " + "[" * 5000 + "]" * 5000, "nested too deeply"),
        ("answer_keys/mara.toml", "a." * 20_000 + "a = 1", "nested too deeply"),
        ("sources/mara.md", " \n", "sources/mara.md is empty"),
        ("bench.toml", "seed =\u00a02", "no-break spaces"),
        ("bench.toml", "```toml\nseed = 2\n```", "Remove the ``` lines"),
        ("bench.toml", "min_severity = 'Major'", "Did you mean `major`?"),
        ("bench.toml", "sead = 2", "unknown field `sead`. Did you mean `seed`?"),
        ("bench.toml", "[gate]\npost = 80", "[gate]: `post` cannot be 80"),
        ("bench.toml", "[models.x]\nmodle = 'a'", "[models.x]: unknown field `modle`. Did you mean `model`?"),
    ],
    ids=lambda value: value[:24],
)
def test_invalid_file_error_states_the_cause(bench, flawbench, file, content, message):
    (bench / file).write_text(content, "utf-8")
    assert message in flawbench("build", code=2).output
