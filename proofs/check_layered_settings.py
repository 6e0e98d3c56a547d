"""Passes on sources/layered_settings.py and fails on each of its flaws. Run it from the bench directory."""

import runpy
import tempfile
import unittest
from pathlib import Path

settings = runpy.run_path("sources/layered_settings.py")


class LayeredSettings(unittest.TestCase):
    def setUp(self):
        self.directory = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def write(self, name, text):
        (self.directory / name).write_text(text, encoding="utf-8")
        return self.directory / name

    def test_a_file_can_be_loaded_twice(self):
        path = self.write("site.json", '{"port": 25}')
        self.assertEqual([settings["load"](path) for _ in range(2)], [{"port": 25}] * 2)

    def test_a_malformed_file_is_an_error(self):
        with self.assertRaises(settings["SettingsError"]):
            settings["load"](self.write("site.json", '{"port": '))

    def test_a_file_overrides_the_one_it_extends(self):
        self.write("base.json", '{"mail": {"port": 25, "tls": true}}')
        path = self.write("site.json", '{"extends": "base.json", "mail": {"port": 587}}')
        self.assertEqual(settings["load"](path), {"mail": {"port": 587, "tls": True}})


if __name__ == "__main__":
    unittest.main()
