import pytest

from flawbench.core.errors import BenchError
from flawbench.inference.lenses import load_lens


def write_and_load_lens(root, text, encoding="utf-8"):
    (root / "lenses").mkdir(exist_ok=True)
    (root / "lenses" / "custom.md").write_bytes(text.encode(encoding))
    return load_lens(root, "custom")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "front_matter",
    [
        'files: ["*.py", "*.js"]\nclasses: [logic]',
        'files:\n  - "*.py"\n  - "*.js"\nclasses: logic',
        'description: Use it when: asked\nfiles: "*.py, *.js"\nclasses: logic\ntools: [',
    ],
)
def test_front_matter_sets_scope_and_is_excluded_from_text(root, front_matter, encoding):
    text = f"---\n{front_matter}\n---\nDon’t miss the café’s déjà vu.\n".replace("\n", "\r\n")
    lens = write_and_load_lens(root, text, encoding)
    assert (lens.files, lens.classes) == (("*.py", "*.js"), ("logic",))
    assert lens.text == "Don’t miss the café’s déjà vu."


def test_horizontal_rules_are_not_front_matter(root):
    text = "---\nRead closely.\n---\nReport faults."
    assert write_and_load_lens(root, text).text == text


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("", "the lens is empty"),
        ("---\nfile: a\n---\nRead.", "Did you mean `files`?"),
        ("---\nfiles: [“a.md”]\n---\nRead.", "curly quotes"),
        ("---\nfiles: [*.md]\n---\nRead.", "`files` cannot be parsed"),
        ("word " * 50_000, "over the limit"),
    ],
    ids=range(5),
)
def test_invalid_lens_error_names_cause(root, text, expected_message):
    with pytest.raises(BenchError, match=expected_message):
        write_and_load_lens(root, text)
