"""Finds the files that are the chapters of one book, and the earlier chapters to show with each."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from pathlib import PurePosixPath

from flawbench.core.languages import is_prose
from flawbench.core.number_words import NUMBER_WORD_VALUES
from flawbench.core.tokens import estimate_tokens
from flawbench.documents.genre import detect_genre

MIN_CHAPTER_COUNT = 3
MIN_SIMILARITY = 0.3  # the share of word trigrams at which two texts are versions of each other

_MIN_NARRATIVE_LENGTH = 2_000  # characters; the genre of a shorter text is a guess
_NUMBER = re.compile(r"\d+")


@lru_cache(maxsize=1024)
def _hash_trigrams(text: str) -> frozenset[int]:
    words = text.split()
    return frozenset(map(hash, zip(words, words[1:], words[2:], strict=False)))


def compute_text_similarity(first: str, second: str) -> float:
    """Return the share of word trigrams that `first` and `second` have in common."""
    first_trigrams, second_trigrams = _hash_trigrams(first), _hash_trigrams(second)
    return len(first_trigrams & second_trigrams) / max(len(first_trigrams), len(second_trigrams), 1)


def _write_numbers_as_digits(path: str) -> str:
    text = re.sub("[a-z]+", lambda word: str(NUMBER_WORD_VALUES.get(word[0], word[0])), path.lower())
    is_spelled_out = text != path.lower()
    return re.sub(r"([2-9])0[-_ ]([1-9])\b", r"\1\2", text) if is_spelled_out else text


def get_reading_order(path: str) -> list[str | int]:
    """Return a sort key under which "chapter-2" and "chapter-two" precede "chapter-10"."""
    pieces = re.split(r"(\d{1,9})", _write_numbers_as_digits(path))
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]


def is_narrative(text: str) -> bool:
    """Return whether the parts of `text` are read in sequence. The genre of another language is unknown."""
    return len(text) >= _MIN_NARRATIVE_LENGTH and detect_genre(text) in ("fiction", "not English")


def find_chapter_files(paths: Iterable[str], read_text: Callable[[str], str]) -> list[list[str]]:
    """Return the books among `paths`, each as its chapter files in reading order.

    Chapters have names that are equal up to a number. Of several versions of a chapter, only the one with the plainest
    path counts, so notes and old drafts belong to no book.
    """
    versions_by_number: dict[int, list[tuple[str, str]]] = defaultdict(list)
    for path in filter(is_prose, paths):
        digit_path = PurePosixPath(_write_numbers_as_digits(path))
        if number := _NUMBER.search(digit_path.stem):
            template = _NUMBER.sub("#", f"{digit_path.parent}/{digit_path.stem[: number.end()]}")
            versions_by_number[int(number[0][:9])].append((path, template))
    paths_by_template: dict[str, list[str]] = defaultdict(list)
    for versions in versions_by_number.values():
        # Among paths of equal length, such as those in "draft-1" and "draft-2", the later one is current.
        versions.sort(key=lambda version: get_reading_order(version[0]), reverse=True)
        current_paths: list[str] = []
        for path, template in sorted(versions, key=lambda version: (version[0].count("/"), len(version[0]))):
            is_superseded = any(
                (PurePosixPath(path).parent == PurePosixPath(other).parent and other in paths_by_template[template])
                or compute_text_similarity(read_text(path), read_text(other)) >= MIN_SIMILARITY
                for other in current_paths
            )
            if not is_superseded:
                current_paths.append(path)
                paths_by_template[template].append(path)
    books = (sorted(paths, key=get_reading_order) for paths in paths_by_template.values())
    return [book for book in books if len(book) >= MIN_CHAPTER_COUNT and is_narrative("\n".join(map(read_text, book)))]


def select_earlier_chapters(texts: Sequence[str], index: int, max_tokens: int) -> range:
    """Return the indices of the chapters directly before `index` in `texts` that fit in `max_tokens`."""
    start, remaining_tokens = index, max_tokens
    while start and (remaining_tokens := remaining_tokens - estimate_tokens(texts[start - 1])) >= 0:
        start -= 1
    return range(start, index)


def format_chapter_name(index: int) -> str:
    """Return the name under which reviewers see the earlier chapter `index`. It reveals nothing about the book."""
    return f"part-{index + 1:02}.txt"
