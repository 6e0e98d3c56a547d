"""Resolves the quote or line number of a finding to spans in an item."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import cache, cached_property
from itertools import accumulate, islice

from flawbench.core.languages import PROSE, detect_language, is_prose
from flawbench.core.records import Finding, Item, Span
from flawbench.scoring.diff_location import DiffIndex, find_document
from flawbench.scoring.normalization import NormalizedText, normalize_text

# The possible locations of one quoted passage: several if the passage repeats and nothing disambiguates it.
type CandidateSpans = tuple[Span, ...]

_MAX_OCCURRENCES = 50
_MAX_PASSAGES = 40
_MIN_PART_LENGTH = 4  # normalized characters, for one part of a split quote
_MIN_FUZZY_LENGTH = 16
_MAX_FUZZY_LENGTH = 400
_MIN_CLAUSE_QUOTE_LENGTH = 50
# Fuzzy ratios out of 100. The cutoff is higher for a short quote, which resembles other text by chance.
_SHORT_QUOTE_CUTOFF = 80
_LONG_QUOTE_CUTOFF = 75
_MAX_SIBLING_DISTANCE = 400  # characters between two passages of a quote, for one to disambiguate the other
_MAX_CITED_DISTANCE = 120  # characters between a repeated passage and the code that the explanation cites
_SEED_LENGTH = 8
# An abridged quote must match this many words and this fraction of its letters, in a passage at most this many
# times its length.
_MIN_ABRIDGED_WORDS = 4
_MIN_ABRIDGED_FRACTION = 0.75
_MAX_ABRIDGED_EXPANSION = 3

# A diff marker or line-number prefix.
_PREFIX = re.compile(
    r"^[ \t]*(?:[-+>](?![-+>=])[ \t]*)?"
    r"(?:(?:(?:[Ll]ines? ?|L|[\w./-]+\.[a-z]+:)(\d{1,7})(?:[-–]L?\d+)?[:|.]?"
    r"|(\d{1,7})(?: *[:|│→]|\t| {2}))[ \t]*[-+]?)?",
    re.M,
)
# A quote that does not match as a whole is split at these separators, in this order.
_SEPARATORS = (
    re.compile(r"[\[(]? ?(?:\.{3,}|…+|\. \. \.) ?[\])]?"),
    re.compile(r" (?:/|//|\||vs\.?|versus|->|→) |\n|\\n"),
    re.compile(r"[\"“”`「」]|(?<=[.!?;:])\s+|[。！？]"),
)
_NUMBER_OR_OPERATOR = re.compile(r"\d+(?:\ue000\d+)*|[<>=!+*/%&|^\ue001-\ue003-]+")
# Notation regroups the operators of a formula, and `\frac` has no slash.
_PROSE_NUMBER_OR_OPERATOR = re.compile(r"\d+(?:\ue000\d+)*|[<>]=?|[+\ue002\ue003]")
_CLAUSE_SEPARATOR = re.compile(r"[,;:] |[()]| (?:where|with|and) ")
_CODE_SPAN = re.compile(r"`([^`\n]{4,200})`")
_WORD = re.compile(r"\w+")
_CALLABLE_NAME = re.compile(r"(\w+)\s*\(")
_LANGUAGE_KEYWORDS = frozenset(["if", "for", "while", "switch", "catch", "with", "func", "function", "return"])


class QuoteLocator:
    """Locates findings in one item. All offsets are into `Item.text`."""

    def __init__(self, item: Item) -> None:
        self.text = item.text
        self._item = item
        self._is_prose = detect_language(item.primary_document.name) == PROSE
        # Cached per instance, because callers locate the same finding once for each flaw.
        self.find_passages = cache(self.find_passages)  # type: ignore[method-assign]
        self._find_enclosing_function = cache(self._find_enclosing_function)  # type: ignore[method-assign]

    def locate_finding(self, finding: Finding) -> tuple[Span, ...]:
        """Return every span that `finding` may refer to, sorted; empty if it has no location in the item."""
        return tuple(sorted({span for candidates in self.find_passages(finding) for span in candidates}))

    def find_passages(self, finding: Finding) -> list[CandidateSpans]:
        """Return the candidate spans of each passage that `finding` refers to.

        The quote takes precedence, because models miscount lines. With a quote, the line number only selects among
        repeated occurrences.
        """
        quote = finding.quote.strip()
        if not quote:
            line_span = self._find_line_span(finding.file, finding.line, finding.end_line)
            return [(line_span,)] if line_span else []
        exact_spans = self._match_exact(quote)
        if exact_spans and self._diff:
            exact_spans = self._diff.add_removed(exact_spans, normalize_text(quote, self._is_prose))
        passages = [exact_spans] if exact_spans else self._match_inexact(quote)
        if all(len(candidates) == 1 for candidates in passages):
            return passages
        prefix = _PREFIX.match(quote)
        line = finding.line or (int(prefix[1] or prefix[2] or 0) if prefix else 0)
        line_span = self._find_line_span(finding.file, line, finding.end_line)
        unique_spans = [candidates[0] for candidates in passages if len(candidates) == 1]
        return [self._disambiguate_passage(candidates, line_span, unique_spans, finding) for candidates in passages]

    def _match_exact(self, quote: str) -> CandidateSpans:
        spans = (Span(offset, offset + len(quote)) for offset in _find_offsets(self.text, quote))
        return self._filter_whole_tokens(spans)

    def _match_inexact(self, quote: str) -> list[CandidateSpans]:
        unprefixed_quote, normalized_quote = _PREFIX.sub("", quote), normalize_text(quote, self._is_prose)
        if candidates := self._match_normalized(normalized_quote):
            return [candidates]
        if unprefixed_quote == quote:
            passages = self._split_and_match(quote, normalized_quote, 0)
        else:
            passages = self._match_part(unprefixed_quote, 0)
        return list(islice(passages, _MAX_PASSAGES))

    def _match_normalized(self, normalized_quote: str) -> CandidateSpans:
        normalized = self._normalized
        spans = self._filter_whole_tokens(
            normalized.get_original_span(offset, offset + len(normalized_quote))
            for offset in _find_offsets(normalized.text, normalized_quote)
        )
        return self._diff.add_removed(spans, normalized_quote) if self._diff else spans

    def _match_part(self, quote: str, level: int) -> Iterator[CandidateSpans]:
        normalized_quote = normalize_text(quote, self._is_prose)
        if len(normalized_quote) >= _MIN_PART_LENGTH:
            candidates = self._match_normalized(normalized_quote)
            yield from [candidates] if candidates else self._split_and_match(quote, normalized_quote, level)

    def _split_and_match(self, quote: str, normalized_quote: str, level: int) -> Iterator[CandidateSpans]:
        """Split an unmatched `quote` at `_SEPARATORS[level]` and match its parts recursively."""
        # Fuzzy matching would hide an ellipsis or a second passage, so it runs only after splitting at those.
        is_last_level = level >= len(_SEPARATORS) - 1
        if is_last_level and (candidates := self._match_fuzzy(normalized_quote)):
            yield candidates
            return
        parts = _SEPARATORS[level].split(quote)[:_MAX_PASSAGES] if level < len(_SEPARATORS) else [quote]
        if len(parts) == 1 and not is_last_level:
            yield from self._split_and_match(quote, normalized_quote, level + 1)
            return
        passages = [spans for part in parts for spans in self._match_part(part, level + 1)] if len(parts) > 1 else []
        # A third of the quote must match, or one coincidental word would validate an invented sentence.
        if not is_last_level or sum(spans[0].end - spans[0].start for spans in passages) >= len(quote) / 3:
            yield from passages
        elif candidates := self._match_abridged(quote, normalized_quote):
            yield candidates
        else:
            yield from self._match_clauses(quote, normalized_quote)

    def _filter_whole_tokens(self, spans: Iterator[Span]) -> CandidateSpans:
        """Drop matches such as `limit = 10` in `limit = 100`, or "art" in "start". A long quote may end mid-word."""
        return tuple(
            span
            for span in spans
            if not self._is_inside_token(span.start, span) and not self._is_inside_token(span.end, span)
        )

    def _is_inside_token(self, offset: int, span: Span) -> bool:
        pair = self.text[offset - 1 : offset + 1] if 0 < offset < len(self.text) else ""
        return pair.isdigit() or (span.end - span.start < _MIN_FUZZY_LENGTH and pair.isascii() and pair.isalpha())

    def _match_fuzzy(self, normalized_quote: str) -> CandidateSpans:
        """Match a quote with typos. Only windows that share a `_SEED_LENGTH` substring with it are compared."""
        quote_length = len(normalized_quote)
        if not _MIN_FUZZY_LENGTH <= quote_length <= _MAX_FUZZY_LENGTH:
            return ()
        from rapidfuzz.fuzz import partial_ratio_alignment

        text, margin = self._normalized.text, quote_length // 3 + 4
        step = max(_SEED_LENGTH // 2, quote_length // 8)
        starts = sorted(
            text_offset - quote_offset
            for quote_offset in range(0, quote_length - _SEED_LENGTH + 1, step)
            for text_offset in _find_offsets(text, normalized_quote[quote_offset : quote_offset + _SEED_LENGTH])
        )
        cutoff = _SHORT_QUOTE_CUTOFF if quote_length < 2 * _MIN_FUZZY_LENGTH else _LONG_QUOTE_CUTOFF
        scores: dict[Span, float] = {}
        previous_start = -quote_length - margin
        for start in starts:
            if start <= previous_start + margin // 2:
                continue
            previous_start, window_start = start, max(start - margin, 0)
            window = text[window_start : start + quote_length + margin].ljust(quote_length)
            match = partial_ratio_alignment(normalized_quote, window, score_cutoff=cutoff)
            if match and self._has_exact_tokens(window, normalized_quote):
                end = min(window_start + match.dest_end, len(text))
                span = self._normalized.get_original_span(window_start + match.dest_start, end)
                if not any(
                    compute_distance(span, other) == 0 and score >= match.score for other, score in scores.items()
                ):
                    scores[span] = match.score
        best_score = max(scores.values(), default=0)
        return tuple(span for span, score in scores.items() if score == best_score)

    def _has_exact_tokens(self, normalized_passage: str, normalized_quote: str) -> bool:
        """Return whether the passage has the quote's numbers and operators, which even an inexact quote must keep."""
        pattern = _PROSE_NUMBER_OR_OPERATOR if self._is_prose else _NUMBER_OR_OPERATOR
        return set(pattern.findall(normalized_quote)) <= set(pattern.findall(normalized_passage))

    def _match_clauses(self, quote: str, normalized_quote: str) -> list[CandidateSpans]:
        """Match a long prose quote by its exact clauses, since a retyped formula or table row may not match at all."""
        if not self._is_prose or len(normalized_quote) < _MIN_CLAUSE_QUOTE_LENGTH:
            return []
        clauses = [normalize_text(clause, True) for clause in _CLAUSE_SEPARATOR.split(quote)[:_MAX_PASSAGES]]
        passages = {
            clause: candidates
            for clause in clauses
            if len(clause) >= _MIN_FUZZY_LENGTH
            and (candidates := self._match_normalized(clause) or self._match_fuzzy(clause))
        }
        return list(passages.values()) if sum(map(len, passages)) >= len(normalized_quote) / 2 else []

    def _match_abridged(self, quote: str, normalized_quote: str) -> CandidateSpans:
        """Match a quote with omitted or substituted words.

        Most of its words must occur in order and close together, with all of its numbers and operators.
        """
        quote_words = _WORD.findall(quote.casefold())
        if len(quote_words) < _MIN_ABRIDGED_WORDS - 1 or len(normalized_quote) > _MAX_FUZZY_LENGTH:
            return ()
        longest_words = sorted(quote_words, key=len)[-_MIN_ABRIDGED_WORDS:]
        offsets_by_rarity = sorted(
            filter(None, (_find_offsets(self._normalized.text, word) for word in longest_words)), key=len
        )
        max_length = _MAX_ABRIDGED_EXPANSION * len(quote)
        min_word_count = min(_MIN_ABRIDGED_WORDS, len(quote_words))
        min_letter_count = _MIN_ABRIDGED_FRACTION * sum(map(len, quote_words))
        scores: dict[Span, tuple[int, int]] = {}
        for seed_offset in offsets_by_rarity[0] if len(offsets_by_rarity) > 1 else ():
            center = self._normalized.get_original_span(seed_offset, seed_offset + 1).start
            window = list(_WORD.finditer(self.text, max(center - max_length, 0), center + max_length))
            common_words = _find_common_words(quote_words, window)
            letter_count = sum(len(word[0]) for word in common_words)
            if len(common_words) >= min_word_count and letter_count >= min_letter_count:
                start, end = common_words[0].start(), common_words[-1].end()
                if end - start <= max_length and self._has_exact_tokens(
                    normalize_text(self.text[start:end], self._is_prose), normalized_quote
                ):
                    scores[Span(start, end)] = letter_count, start - end
        best_score = max(scores.values(), default=None)
        return tuple(span for span, score in scores.items() if score == best_score)

    def _disambiguate_passage(
        self, candidates: CandidateSpans, line_span: Span | None, unique_spans: list[Span], finding: Finding
    ) -> CandidateSpans:
        """Narrow `candidates` by the quote's other passages, the line number, the file, or code that is cited."""
        if len(candidates) == 1:
            return candidates
        has_sibling = any(
            compute_distance(span, other) <= _MAX_SIBLING_DISTANCE for span in candidates for other in unique_spans
        )
        if hints := unique_spans if has_sibling else [line_span] if line_span else []:
            return (min(candidates, key=lambda span: min(compute_distance(span, hint) for hint in hints)),)
        if finding.file and self._item.context_documents and (bounds := self._find_document_span(finding.file)):
            candidates = tuple(span for span in candidates if compute_distance(span, bounds) == 0) or candidates
        if self._diff:
            candidates = tuple(filter(self._diff.is_changed, candidates)) or candidates
        if self._is_prose:
            return candidates
        mentioned_names = set(_WORD.findall(finding.explanation))
        spans = tuple(span for span in candidates if self._find_enclosing_function(span.start) in mentioned_names)
        candidates = spans or candidates
        # The explanation may cite the surrounding code, as in "in the `mode == 'r'` branch".
        cited_passages = map(self._match_exact, _CODE_SPAN.findall(finding.explanation)[:_MAX_PASSAGES])
        cited_spans = [passage[0] for passage in cited_passages if len(passage) == 1]
        spans = tuple(
            span
            for span in candidates
            if any(compute_distance(span, cited) <= _MAX_CITED_DISTANCE for cited in cited_spans)
        )
        return spans or candidates

    def _find_enclosing_function(self, offset: int) -> str | None:
        """Return the name on the outermost less-indented line above `offset` that looks like a function signature."""
        lines = self.text[max(offset - 4000, 0) : self.text.find("\n", offset) % (len(self.text) + 1)].split("\n")
        min_indent, function_name = 1000, None
        for line in reversed(lines):
            if line[:min_indent].strip():  # it is indented by less than `min_indent`
                min_indent = len(line) - len(line.lstrip())
                names = [name for name in _CALLABLE_NAME.findall(line) if name not in _LANGUAGE_KEYWORDS]
                if names and not line.lstrip().startswith("class "):
                    function_name = names[0]
                if not min_indent:
                    break
        return function_name

    def _find_document_span(self, file: str | None) -> Span | None:
        """Return the span of the document that `file` names; by default, that of the primary document."""
        if file and (entry := find_document(self._item, file)):
            return entry[1]
        # A tool that reads the item from stdin reports an arbitrary name without an extension.
        is_unnamed = "." not in (file or "").replace("\\", "/").rpartition("/")[2]
        has_default = sum(not is_prose(document.name) for document in self._item.reviewed_documents) <= 1
        return Span(0, len(self._item.primary_document.text)) if is_unnamed and has_default else None

    def _find_line_span(self, file: str | None, first_line: int | None, last_line: int | None) -> Span | None:
        """Return the span of a 1-based, inclusive line range in `file`, or None if the range does not exist."""
        if not first_line or first_line < 1 or not (bounds := self._find_document_span(file)):
            return None
        line_starts = self._line_starts
        start_index = bisect_right(line_starts, bounds.start) + first_line - 2
        if start_index >= len(line_starts) - 1 or line_starts[start_index] >= bounds.end:
            return None
        end_index = min(start_index + max((last_line or first_line) - first_line, 0) + 1, len(line_starts) - 1)
        return Span(line_starts[start_index], min(line_starts[end_index] - 1, bounds.end))

    @cached_property
    def _diff(self) -> DiffIndex | None:
        return DiffIndex(self._item, self._is_prose) if self._item.pull_request else None

    @cached_property
    def _line_starts(self) -> list[int]:
        return list(accumulate((len(line) + 1 for line in self.text.split("\n")), initial=0))

    @cached_property
    def _normalized(self) -> NormalizedText:
        return NormalizedText(self.text, self._is_prose)


def compute_distance(first: Span, second: Span) -> int:
    """Return the number of characters between two spans; 0 if they touch or overlap."""
    return max(first.start - second.end, second.start - first.end, 0)


def _find_common_words(quote_words: list[str], window: list[re.Match[str]]) -> list[re.Match[str]]:
    """Return the words of `window` that also occur in `quote_words`, in the same order."""
    matcher = SequenceMatcher(None, quote_words, [word[0].casefold() for word in window], autojunk=False)
    return [word for _, start, length in matcher.get_matching_blocks() for word in window[start : start + length]]


def _find_offsets(text: str, substring: str) -> list[int]:
    """Return the offsets of up to `_MAX_OCCURRENCES` non-overlapping occurrences of `substring`."""
    offsets: list[int] = []
    offset = text.find(substring) if substring else -1
    while offset >= 0 and len(offsets) < _MAX_OCCURRENCES:
        offsets.append(offset)
        offset = text.find(substring, offset + len(substring))
    return offsets
