import json
import tomllib
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.paths import REPOSITORY

STARTER_SOURCES = REPOSITORY / "sources"


@dataclass
class Workspace:
    """A bench directory, and a sibling directory with the user's original files."""

    root: Path
    work_directory: Path

    def write_file(self, name, content):
        path = self.work_directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def copy_starter_sources(self, *names):
        return [self.write_file(name, (STARTER_SOURCES / name).read_bytes()) for name in names]

    def copy_story(self):
        return self.copy_starter_sources(*(f"ashgill-{number}.md" for number in (1, 2, 3, 4)))

    def write_book(self, name="book.md", chapter_count=16):
        """Write a book of `chapter_count` numbered chapters, cycling through the story's four."""
        bodies = [
            (STARTER_SOURCES / f"ashgill-{number}.md").read_text("utf-8").partition("\n")[2] for number in (1, 2, 3, 4)
        ]
        return self.write_file(
            name, "\n".join(f"# Chapter {index + 1}\n{bodies[index % 4]}" for index in range(chapter_count))
        )

    def read_keys(self):
        paths = sorted((self.root / "answer_keys").glob("*.toml"))
        return {path.name: tomllib.loads(path.read_text("utf-8")) for path in paths}

    def read_flaws(self):
        return [flaw for key in self.read_keys().values() for flaw in key.get("flaw", [])]

    def read_proof_outcomes(self):
        return sorted(json.loads((self.root / "answer_keys/proofs.json").read_bytes()).values())

    def read_files(self, directory="."):
        base_directory = self.root / directory
        return {
            path.relative_to(base_directory).as_posix(): path.read_bytes()
            for path in sorted(base_directory.rglob("*"))
            if path.is_file()
        }

    def read_sources(self):
        """Return the sampled sources, without the copies that are shown as context."""
        return {name: data for name, data in self.read_files("sources").items() if not name.startswith("context/")}

    def append_text(self, name, text):
        with (self.root / name).open("ab") as file:
            file.write(text.encode())

    def replace_text(self, name, old, new):
        content = (self.root / name).read_bytes()
        assert old.encode() in content
        (self.root / name).write_bytes(content.replace(old.encode(), new.encode()))


@pytest.fixture
def workspace(root):
    (root.parent / "work").mkdir()
    return Workspace(root, root.parent / "work")
