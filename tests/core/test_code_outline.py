import pytest

from flawbench.core.code_outline import CodeOutline


@pytest.mark.parametrize(
    ("name", "function_text"),
    [
        (
            "a.py",
            'async def run(\n    a,\n) -> int:\n    """Text\nunindented."""\n    if a:\n        TARGET\n    return 1',
        ),
        ("a.go", "func (s *Server) run(a int) (int, error) {\n\tfor a > 0 {\n\t\tTARGET\n\t}\n}"),
        ("a.ts", "export const run = async (a: number): Promise<void> => {\n  items.map((b) => {\n    TARGET\n  })\n}"),
        ("a.js", "  run(a) {\n    if (a) {\n      TARGET\n    }\n  }"),
        ("a.cs", "  public static int run(int a)\n  {\n    TARGET\n  }"),
        ("a.rb", "def run\n  work\nrescue Error\n  TARGET\nend"),
        ("a.rs", "pub fn run<T>(a: T) -> u8 {\n    match a {\n        TARGET\n    }\n}"),
    ],
)
def test_enclosing_function_is_found(name, function_text):
    lines = f"before = 1\n\n{function_text}\n\nafter = 2\n".split("\n")
    outline = CodeOutline(name, "\n".join(lines))
    function = outline.find_function(next(index for index, line in enumerate(lines) if "TARGET" in line))
    assert (function.name, "\n".join(lines[slice(*function.lines)])) == ("run", function_text)
    assert outline.find_function(len(lines) - 2) is None
