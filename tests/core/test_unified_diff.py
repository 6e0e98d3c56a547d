import subprocess
from random import Random

from flawbench.core.records import Document, FileChange, PullRequest
from flawbench.core.unified_diff import render_patch


def test_git_applies_the_rendered_patch(tmp_path):
    rng, documents = Random(1), []
    for index in range(60):
        old_lines = rng.choices(["a\n", "b\n", "\n", "}\n", "c\f\n"], k=rng.randint(1, 30))
        new_lines = [rng.choice(["", "x\n", "y\nz\n"]) if rng.random() < 0.2 else line for line in old_lines]
        old_text, text = "".join(old_lines) + rng.choice(["", "end"]), "".join(new_lines) + rng.choice(["e\n", "end"])
        name = rng.choice(["file {}.py", "dé/{}.py"]).format(index)
        old_path = rng.choice([name, name, f"old_{index}.py", None])
        if old_path:
            (tmp_path / old_path).parent.mkdir(exist_ok=True)
            (tmp_path / old_path).write_bytes(old_text.encode())
        documents.append(Document(name, text, change=FileChange(PullRequest(""), old_path, old_text * bool(old_path))))
    subprocess.run(["git", "apply"], cwd=tmp_path, input=render_patch(documents).encode(), check=True)
    assert all((tmp_path / document.name).read_bytes() == document.text.encode() for document in documents)
