"""A small bench whose scorecards can be computed manually, and scripted reviewers for it.

Each source is a chapter with two flaws, `eyes` and `bolt`, an item each, and one twin.
"""

import re

NAMES = ["Mara", "Ines", "Petra", "Odile", "Sanna", "Wren", "Tove", "Lucia", "Hedda", "Noor", "Alba", "Runa"]
FILLER = [
    "The tide had turned an hour before dawn, and the gulls were already quarrelling over the fish market.",
    "Nets hung drying along the sea wall, stiff with salt and patched in three kinds of twine.",
    "A cart went by with a load of empty barrels, and the whole street rang with it.",
    "Somewhere beyond the breakwater a bell buoy was keeping slow time with the swell.",
]
CLEAN = {"findings": [], "verdict": "clean", "score": 8}


def make_chapter(name):
    between = "\n\n".join(FILLER)
    parts = [
        f"# {name}\n\n{name} had green eyes, like her mother, and little else that was hers.",
        f"On the quay {name} narrowed her green eyes against the glare.",
        f"That night {name} drew the bolt and slept behind a locked door.",
        "In the morning the bolt was still shot, just as she had left it.\n",
    ]
    return f"\n\n{between}\n\n".join(parts)


def make_answer_key(name):
    return f"""source = "sources/{name.lower()}.md"

[[flaw]]
id = "eyes"
class = "continuity"
find = "narrowed her green eyes"
replace = "narrowed her brown eyes"
anchors = ["had green eyes, like her mother"]
keywords = ["eye colour", "green", "brown"]
expect = "Her eyes are green earlier and brown here."

[[flaw]]
id = "bolt"
class = "logic"
find = "drew the bolt and slept behind a locked door"
replace = "forgot the bolt and slept with the door ajar"
anchors = ["the bolt was still shot"]
keywords = ["contradicts", "left open", "unbolted"]
expect = "The door is left open and unbolted at night, which contradicts the bolt being still shot in the morning."
"""


def create_bench(root, sources=3, settings=""):
    for directory in ("sources", "answer_keys", "lenses"):
        (root / directory).mkdir(parents=True, exist_ok=True)
    for name in NAMES[:sources]:
        (root / "sources" / f"{name.lower()}.md").write_text(make_chapter(name), "utf-8")
        (root / "answer_keys" / f"{name.lower()}.toml").write_text(make_answer_key(name), "utf-8")
    (root / "bench.toml").write_text(settings, "utf-8")
    return root


FINDINGS = {
    "eyes": {
        "quote": "narrowed her brown eyes against the glare",
        "explanation": "Her eye colour changes: they were green at the start and are brown here.",
        "severity": "major",
    },
    "bolt": {
        "quote": "forgot the bolt and slept with the door ajar",
        "explanation": "The door is left open and unbolted, which contradicts the morning, when it is still bolted.",
        "severity": "critical",
    },
}
NITPICK = {
    "quote": FILLER[2],
    "explanation": "This sentence is slow and could be tightened.",
    "severity": "minor",
}


def find_flaw_id(prompt):
    return next((id for id, finding in FINDINGS.items() if finding["quote"] in prompt), None)


def get_character_name(prompt):
    return re.search(r"# (\w+)", prompt)[1]


def make_flawed_reply(*findings):
    return {"findings": list(findings), "verdict": "flawed", "score": 4}


def review_correctly(request):
    id = find_flaw_id(request.prompt)
    return make_flawed_reply(FINDINGS[id]) if id else CLEAN


def report_nothing(request):
    return CLEAN


def flag_everything(request):
    """Catches every flaw, and says the same of the twin's lines."""
    lines = [line for line in request.prompt.splitlines() if "On the quay" in line or "That night" in line]
    return make_flawed_reply(
        *({**finding, "quote": line} for finding, line in zip(FINDINGS.values(), lines, strict=True))
    )


def give_wrong_reason(request):
    id = find_flaw_id(request.prompt)
    return make_flawed_reply({**NITPICK, "quote": FINDINGS[id]["quote"]}) if id else CLEAN
