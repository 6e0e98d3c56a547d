"""The classes of drafted flaws. A shipped lens claims each of them."""

from collections.abc import Mapping

from flawbench.core.languages import is_prose
from flawbench.documents.genre import detect_genre
from flawbench.storage.scope import slugify_name

FICTION_CLASSES = {
    "deleted-setup": "remove the only passage that establishes something on which the part under review relies",
    "dropped-payoff": "remove the resolution of something that the text promises to resolve by this point",
    "knowledge": "a character uses what they cannot know, or is ignorant of what they were shown to learn",
    "motive": "a character acts against an established motive, with no cause and no comment",
    "world-rule": "an event breaks an established rule, limit or physical fact of the story's world",
    "dead-character": "a character acts after dying or leaving for good",
    "idle-scene": "insert a scene of 150 to 300 words that changes nothing and reveals nothing",
    "repeated-exposition": "insert, in new words, a paragraph that explains again what the reader already knows",
}
CONTRACT_CLASSES = {
    "conflicting-duties": "two duties or rights cannot both be honoured",
    "undone-remedy": "a cap or a remedy is undone by another clause",
    "dropped-carve-out": "remove an exception on which another clause depends",
    "reversed-party": "a duty or a right goes to the wrong party",
}
PAPER_CLASSES = {
    "unsupported-conclusion": "a conclusion that the reported data do not support",
    "method-conflict": "the stated method cannot have produced the reported results",
}
CODE_CLASSES = {
    "wrong-logic": "a wrong condition, quantity or order of steps, or a broken invariant",
    "concurrency": "a race, or work that is not awaited",
    "off-by-one": "a range, index or limit that is wrong at one end",
    "missing-null-check": "a value that can be absent is used",
    "swallowed-exception": "a failure looks like a success",
    "resource-leak": "something acquired is not released on some path",
    "injection": "outside text reaches a query, command, path or page",
}

_PROSE_CLASSES_BY_GENRE = {"fiction": FICTION_CLASSES, "contract": CONTRACT_CLASSES, "report": PAPER_CLASSES}


def select_classes(source: str, text: str) -> dict[str, str]:
    """Return the description of each class that suits `text`. The genre of another language is unknown."""
    if not is_prose(source):
        return CODE_CLASSES
    return _PROSE_CLASSES_BY_GENRE.get(detect_genre(text), FICTION_CLASSES | CONTRACT_CLASSES | PAPER_CLASSES)


def resolve_class(name: str, classes: Mapping[str, str]) -> str | None:
    """Return the drafted class that `name` denotes: its own, or else one of `classes` that shares a word with it."""
    slug = slugify_name(name)
    if slug in FICTION_CLASSES | CONTRACT_CLASSES | PAPER_CLASSES or slug in CODE_CLASSES:
        return slug
    overlaps = {known: len(set(slug.split("-")) & set(known.split("-"))) for known in classes}
    return max(filter(overlaps.get, overlaps), key=overlaps.__getitem__, default=None)
