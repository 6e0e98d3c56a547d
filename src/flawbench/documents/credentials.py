"""Offline detection of credentials in text: Kingfisher's provider rules, and rules for secrets without a provider."""

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import unquote

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

_LONG_TOKEN = re.compile(r"[A-Za-z0-9+_-]{16,}")
_DIGIT_RUN = re.compile(r"\d+")
# Kingfisher needs a key's exact length and entropy, or its second half nearby. These prefixes suffice by themselves.
_PARTIAL_KEYS = [
    re.compile(pattern)
    for pattern in (
        r"PRIVATE KEY(?: BLOCK)?-----(?:\\[rn]|[\s\"'+,])*([A-Za-z0-9+/=]{20,}|Proc-Type|Version)",
        r"(AKIA[0-9A-Z]{16})\b",
        r"(sk-(?<![\w-]sk-)(?=[\w-]{0,60}\d)[\w-]{32,})",
        r"(hf_(?=[A-Za-z]*\d|[a-z]*[A-Z])[A-Za-z0-9]{34})\b",
        r"(g(?:h[pos]_|ithub_pat_|lpat-)[\w-]{20,})",
        r"(sk_live_\w{20,})",
        r"(xox[bpa]-\d[\w-]{20,})",
        r"(AIza[\w-]{35})",
    )
]
# The literal after a secret's name: in an assignment, a mapping, a header, or as the default of a variable lookup.
# Matched against lower-case text, which is several times faster than re.IGNORECASE.
_NAMED_VALUE = re.compile(
    r"(?P<name>pass(?:word|wd|phrase)|_pass|_pwd|secret|token|key|authorization)(?:_\w{1,12})?"
    r"""(?:(?:["'][\])]?|: ?[\w.&|\[\] ]{1,30})? {0,4}(?::=|=>|[:=]|\|\||\?\?|or|(?<=["']),(?: ?default=)?) {0,4}"""
    r"""["'`](?:bearer |basic |token )?(?P<quoted>[^\s"'`]{8,200})["'`]"""
    r"|(?:=|: (?:bearer |basic )?)(?P<bare>[\w+/=!@#%^*-]{8,200})(?=[\s;&\"']|\Z))"
)
_QUALIFIED_KEY = re.compile(r"(?i:secret|api|access|account|private|signing|auth)[-_]?\Z|[A-Z]_\Z")
_URL_PASSWORD = re.compile(r"""://[\w.%+-]{0,64}:([^\s/@"'`{}<>\[\]]{8,200})@[\w\[]""")
_WEBHOOK_TOKEN = re.compile(r"hooks?[./][\w./@-]{0,200}/([\w-]{24,})")
_PLACEHOLDER = re.compile(
    r"pass|pwd|secret|token|example|test|change|your|dummy|xxx|\A\D*123|\A[$<]|%\(|[#$]?\{.*\}|://", re.IGNORECASE
)
_PLACEHOLDER_WORD = re.compile(r"(?:my)?(?:pass(?:word)?|secret)\d*|.*(?:example|test|change|your|dummy|xxx).*", re.I)
_ASCII_LOWER_CASE = str.maketrans("ABCDEFGHIJKLMNOPQRSTUVWXYZ", "abcdefghijklmnopqrstuvwxyz")


def iter_credentials(text: str, known_text: str = "") -> Iterator[str]:
    """Yield the substrings of `text` that are shaped like a credential and do not occur in `known_text`."""
    yield from (secret for secret in _iter_generic_secrets(text) if secret not in known_text)
    # Loading the rules takes over half a second, and each of them needs a long token that is not made of words.
    if any(_is_random(token, 2) and token not in known_text for token in _LONG_TOKEN.findall(text)):
        for finding in _load_scanner().scan(text.encode(errors="replace")):
            # Invisible findings are the public halves of credentials. URL passwords have a rule above.
            if finding.visible and not finding.rule_id.endswith("generic-credential-uri"):
                secret = finding.to_dict(redact=False)["secret"]
                if secret not in known_text:
                    yield secret


@cache
def _load_scanner() -> Scanner:
    from kingfisher_sdk import Scanner

    return Scanner()


def _iter_generic_secrets(text: str) -> Iterator[str]:
    for pattern in _PARTIAL_KEYS:
        yield from pattern.findall(text)
    yield from (password for password in _URL_PASSWORD.findall(text) if _is_password(unquote(password)))
    yield from (token for token in _WEBHOOK_TOKEN.findall(text) if _is_random(token, 3))
    lower_case_text = text.lower() if text.isascii() else text.translate(_ASCII_LOWER_CASE)  # keeps the offsets
    for match in _NAMED_VALUE.finditer(lower_case_text):
        name, value = match["name"], text[slice(*match.span("quoted" if match["quoted"] else "bare"))]
        if name == "key" and not _QUALIFIED_KEY.search(text, max(0, match.start() - 10), match.start()):
            continue
        if len(value) >= 20 and _is_random(value, 3) and "://" not in value:
            yield value
        elif name in ("token", "key", "authorization"):
            continue
        elif text[slice(*match.span("name"))].isupper():  # a constant or an environment variable
            if _is_password(value) or (match["quoted"] and name != "secret" and _is_passphrase(value)):
                yield value
        # Documentation is full of `password: "s3cret"`, so the name must be specific or the value random.
        elif match["quoted"] and _is_password(value) and (text[match.start() - 1] == "_" or _is_random(value, 3)):
            yield value


def _is_passphrase(value: str) -> bool:
    """Return whether `value`, of a constant that is named as a password, is made of words but is no placeholder."""
    if _PLACEHOLDER_WORD.fullmatch(value) or re.search(r"\A[$<%/]|\A[A-Z]+_[A-Z\d_]+\Z|\{.*\}|://", value):
        return False
    return any(map(str.isalpha, value)) and bool(
        _DIGIT_RUN.search(value) or (len(value) >= 12 and not _PLACEHOLDER.search(value))
    )


def _is_random(value: str, min_digit_runs: int) -> bool:
    """Return whether `value` has letters and `min_digit_runs` runs of digits, or changes case too often for words."""
    has_digit_runs = len(_DIGIT_RUN.findall(value)) >= min_digit_runs and any(map(str.isalpha, value))
    return has_digit_runs or (len(re.findall("[A-Z]+", value)) * 5 >= len(value) and not value.isupper())


def _is_password(value: str) -> bool:
    """Return whether `value` mixes letters and digits and does not look like a placeholder."""
    return bool(_DIGIT_RUN.search(value)) and any(map(str.isalpha, value)) and not _PLACEHOLDER.search(value)
