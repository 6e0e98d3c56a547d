"""The loop's three arms, and the prompts for the reviewer and the fixer."""

from collections.abc import Sequence
from typing import Literal, get_args

import msgspec
from msgspec.structs import replace

from flawbench.core.records import Document, Finding
from flawbench.inference.lenses import Lens

ArmName = Literal["full", "changes", "terse"]
ARMS: tuple[ArmName, ...] = get_args(ArmName)
FINDINGS_FILENAME = "findings.json"

_FIXER_FIELDS = ("quote", "explanation", "severity", "class", "rule")

_TERSE_REPLY_FORMAT = """\
Reply with one JSON object in this form, and nothing else:

{"findings": [{"quote": "<the passage, copied exactly>", "severity": "<critical, major or minor>", \
"class": "<the kind of problem>"}], "verdict": "<clean or flawed>"}

- Give one finding for each problem. If you find none, leave the list empty: that is a fine answer.
- Only point. Give no explanation and no fix, whatever the instructions above say.
- quote: the sentence or the line or two where the problem shows, long enough to occur only once. \
If two passages conflict, quote both, joined by " ... ". If something is missing, quote the place that needs it.
- class: a word or two.
- verdict: "flawed" if you report a problem, otherwise "clean"."""

_CITATION_INSTRUCTION = """
- The last document holds the requirements that the first must meet. If a finding rests on one of them, give it a \
"rule" that is the requirement's own sentence, copied exactly, in place of any id."""

FIXER_LENS = Lens(
    "loop-fix",
    f"""\
The last document, {FINDINGS_FILENAME}, lists what a reviewer found wrong with the first document. Revise the first \
document so that every finding is dealt with. Where a finding only points at a passage, work out what is wrong there. \
Change nothing else, and no other document.""",
    reply_format="""\
Reply with one JSON object in this form, and nothing else:

{"edits": [{"find": "<a passage of the first document, copied exactly>", "replace": "<its new text>"}]}

- find: long enough to occur only once. Edits must not overlap.
- To delete, leave replace empty. To insert, repeat a neighbouring passage in both.""",
)


def build_arm_lens(arm: ArmName, lens: Lens, has_contract: bool) -> Lens:
    """Return `lens` with the reply format of `arm`.

    Scope is a filter on findings and not part of the prompt, so `full` and `changes` share their replies.
    """
    reply_format = _TERSE_REPLY_FORMAT if arm == "terse" else lens.reply_format
    return replace(lens, reply_format=reply_format + (_CITATION_INSTRUCTION if has_contract else ""))


def build_findings_document(findings: Sequence[Finding]) -> Document:
    """Serialize `findings` as the JSON document that the fixer receives."""
    entries = [
        {name: fields[name] for name in _FIXER_FIELDS if fields[name]} for fields in msgspec.to_builtins(findings)
    ]
    return Document(FINDINGS_FILENAME, msgspec.json.format(msgspec.json.encode(entries)).decode())


def extract_quotes(findings_document: Document) -> list[str]:
    """Return the quotes in a document made by `build_findings_document`."""
    return [entry["quote"] for entry in msgspec.json.decode(findings_document.text) if "quote" in entry]
