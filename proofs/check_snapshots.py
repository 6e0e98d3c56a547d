"""Passes on sources/snapshots.py and fails on each of its flaws. Run it from the bench directory."""

import runpy
import tempfile
import unittest
from pathlib import Path

snapshots = runpy.run_path("sources/snapshots.py")


class Snapshots(unittest.TestCase):
    def setUp(self):
        home = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.original, self.directory = home / "diary.txt", home / "snapshots"
        self.original.write_bytes(b"Monday")
        for _ in range(3):
            snapshots["take"](self.original, self.directory)

    def test_other_files_are_passed_over(self):
        (self.directory / "notes.txt").touch()
        self.assertEqual(snapshots["numbers"](self.directory), [1, 2, 3])

    def test_pruning_keeps_as_many_as_asked(self):
        self.assertEqual(snapshots["prune"](self.directory, 2), [1])
        self.assertEqual(snapshots["numbers"](self.directory), [2, 3])

    def test_a_failed_copy_leaves_nothing_behind(self):
        self.original.unlink()
        with self.assertRaises(FileNotFoundError):
            snapshots["take"](self.original, self.directory)
        self.assertEqual(sorted(path.name for path in self.directory.iterdir()), ["1.snap", "2.snap", "3.snap"])


if __name__ == "__main__":
    unittest.main()
