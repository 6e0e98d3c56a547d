import json
import re
import threading
from collections import Counter

import pytest

from support.fake_provider import FakeReply

# A behaviour takes the pair's rule id, whether the item is flawed, and the number of earlier requests with the same
# prompt. It returns the rule id to cite, the finding's fields, a FakeReply, or a false value for no finding.
BEHAVIOURS = {
    "works": lambda rule, is_flawed, repeat: rule if is_flawed else None,
    "blind": lambda rule, is_flawed, repeat: None,
    "brittle": lambda rule, is_flawed, repeat: rule,
    "inverted": lambda rule, is_flawed, repeat: None if is_flawed else rule,
    "misfiled": lambda rule, is_flawed, repeat: "1a" if is_flawed else None,
    "flaky": lambda rule, is_flawed, repeat: rule if is_flawed and repeat % 2 else None,
}


class ChecklistProject:
    """A bench with one small source file per pair, and a scripted reviewer, `bot`, on the mock server."""

    def __init__(self, root, provider):
        self.root, self.provider = root, provider
        self._behaviours, self._rule_ids, self._lock = {}, {}, threading.Lock()
        self.prompt_counts = Counter()
        self.answered_by = "bot-1"
        provider.script = self.handle_request
        for directory in ("sources", "answer_keys", "lenses"):
            (root / directory).mkdir()
        self.write_settings()

    def write_settings(self, extra_text="", version='version = "1"'):
        backend = f'url = "{self.provider.url}/v1/chat/completions"\nreply_path = "choices.0.message.content"'
        (self.root / "bench.toml").write_text(f"[models.bot]\n{backend}\n{version}\n{extra_text}", "utf-8")

    def write_rules(self, *rule_ids, extra_text=""):
        lines = (
            f"- [{rule_id}] Whatever stands for {rule_id} is looked after{'.' * 3 * index}"
            for index, rule_id in enumerate(rule_ids)
        )
        self.write_lens("Check these.\n\n" + "\n".join(lines) + "\n" + extra_text)

    def write_lens(self, text):
        (self.root / "lenses/checklist.md").write_text(text, "utf-8")

    def add_pair(self, rule_id, behaviour="works", name=None):
        """Write a source and an answer key. `behaviour` is a key of `BEHAVIOURS`, or a function like its values."""
        name = name or f"f{rule_id}"
        self._rule_ids[name], self._behaviours[name] = rule_id, BEHAVIOURS.get(behaviour, behaviour)
        padding = "".join(f"    step_{index}(handle, 'a line that has nothing wrong with it')\n" for index in range(12))
        source = f"def {name}(path):\n    handle = open(path)\n{padding}    handle.close()\n"
        (self.root / f"sources/{name}.py").write_text(source, "utf-8")
        (self.root / f"answer_keys/{name}.toml").write_text(
            f'source = "sources/{name}.py"\n[[flaw]]\nid = "leak"\nclass = "resource-leak"\nrule = "{rule_id}"\n'
            'find = "handle.close()"\nreplace = "handle.flush()"\nkeywords = ["never closed", "leak"]\n',
            "utf-8",
        )

    def create_checklist(self, **behaviours):
        """Write a lens with one pair per rule: `r1a="works"` is the rule 1a with the behaviour "works"."""
        self.write_rules(*(name[1:] for name in behaviours))
        for name, behaviour in behaviours.items():
            self.add_pair(name[1:], behaviour)

    def handle_request(self, request):
        with self._lock:
            repeat = self.prompt_counts[request.prompt]
            self.prompt_counts[request.prompt] += 1
        name, is_flawed = re.search(r"def (\w+)|$", request.prompt)[1], "handle.flush()" in request.prompt
        response = self._behaviours[name](self._rule_ids[name], is_flawed, repeat) if name else None
        if isinstance(response, FakeReply):
            return response
        quote = "handle.flush()" if is_flawed else "handle.close()"
        finding = {"quote": quote, "explanation": "The file is never closed: a leak."}
        findings = [finding | (response if isinstance(response, dict) else {"rule": response})] if response else []
        return FakeReply(json.dumps({"findings": findings}), model=self.answered_by)

    @property
    def request_count(self):
        return len(self.provider.requests)


@pytest.fixture
def project(root, provider):
    return ChecklistProject(root, provider)


@pytest.fixture
def run_checklist(flawbench, project):
    """A function that runs `checklist` and returns its JSON, plus the rules (`by_id`) and `statuses` by rule id."""

    def run_command(*arguments, exit_code=0, model="bot"):
        result = flawbench("checklist", "--model", model, "--format", "json", *arguments, code=exit_code).json
        result["by_id"] = {rule["id"]: rule for rule in result["rules"]}
        return result | {"statuses": {rule["id"]: rule["status"] for rule in result["rules"]}}

    return run_command
