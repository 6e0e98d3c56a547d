import pytest

from flawbench.storage.scope import matches_globs


@pytest.mark.parametrize(
    ("glob", "expected_match"),
    [
        ("*.py", True),
        ("api/*.py", True),
        ("src/**/*.PY", True),
        ("*.md", False),
        ("pi/*.py", False),
        ("**/ws.py", False),
        ("src/**/api/*", True),
    ],
)
def test_glob_matches_path_suffix(glob, expected_match):
    assert matches_globs([glob], "src/api/views.py") == expected_match
