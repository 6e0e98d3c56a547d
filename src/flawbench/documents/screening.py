"""Which files are not the user's own writing, or must never be shown to a model."""

import re
from pathlib import Path, PurePosixPath

from flawbench.languages import PROSE, language_of

SECRET, GENERATED, VENDORED = "may hold a secret", "generated", "vendored"

# Formats that people write in and we cannot read.
FOREIGN = frozenset({".doc", ".odt", ".rtf", ".pages", ".mobi", ".azw3", ".wpd"})
FOREIGN_FIX = "this format cannot be read. Save it as .docx or plain text"

_FOLDERS = dict.fromkeys(
    ["node_modules", "bower_components", "vendor", "vendored", "_vendor", "third_party", "third-party",
     "site-packages", "Pods"], VENDORED,
) | dict.fromkeys(
    ["__pycache__", "__MACOSX", "dist", "build", "_build", "target", "generated", "__generated__", "htmlcov"],
    GENERATED,
)  # fmt: skip
_SECRET_FILE = re.compile(
    r"\.env(\..*)?|.*\.(env|pem|key|p12|pfx|jks|keystore|ppk)|id_(rsa|dsa|ecdsa|ed25519).*|\.(netrc|npmrc|pypirc)"
    r"|(secrets?|credentials?|passwords?|api[-_]?keys?)(\.(txt|json|ya?ml|toml|ini|sh))?",
    re.IGNORECASE,
)
# Each pattern opens with a literal, which `re` finds many times faster than one of several.
_SECRET_TEXTS = [
    re.compile(pattern)
    for pattern in (
        rb"PRIVATE KEY(?: BLOCK)?-----(?:\\[rn]|[\s\"'+,])*(?:[A-Za-z0-9+/]{20}|Proc-Type|Version)",
        rb"AKIA[0-9A-Z]{16}\b",
        rb"sk-(?<![\w-]sk-)(?=[\w-]{0,60}\d)[\w-]{32}",
        rb"sk_live_\w{20}",
        rb"gh[pos]_[A-Za-z0-9]{30}",
        rb"github_pat_\w{30}",
        rb"xox[bpa]-\d[\w-]{20}",
        rb"AIza[\w-]{35}",
        rb"glpat-[\w-]{20}",
        rb"hf_(?=[A-Za-z]*\d|[a-z]*[A-Z])[A-Za-z0-9]{34}\b",
    )
]
# Such as Django's SECRET_KEY: a long value with three runs of digits, given to a name that says what it is.
_RANDOM_VALUE = re.compile(rb"""= ?["'](?=[^\s"']{20,200}["'])(?!\w+://)(?:[^\s"'\d]*+\d++){3}""")
_SECRET_NAME = re.compile(rb"(?:secret|password|token|(?:secret|api|access)_?key) ?\Z", re.IGNORECASE)
_GENERATED_FILE = re.compile(r".*([.-]min\.js|\.bundle\.js|_pb2(_grpc)?\.pyi?|\.pb\.\w+|[._]generated\.\w+|\.d\.ts)")
_GENERATED_MARK = re.compile(
    rb"^\W*(?:@generated\b|(?:this )?(?:file |code )?(?:is |was |has been )?"
    rb"(?:auto(?:matically)?[- ]?generated|generated (?:by|from|automatically))"
    rb"|.*generated.*do not (?:edit|modify)|do not (?:edit|modify).*generated)",
    re.IGNORECASE | re.MULTILINE,
)
_BOILERPLATE = re.compile(
    r"(licen[cs]e([-_].*)?|copying|notice|authors|changelog|code_of_conduct)\.(txt|md|rst)"
    r"|[\d _-]*(acknowledge?ments?|dedication|copyright|title[ _-]?page|about[ _-]the[ _-]author)\.(txt|md|docx|tex)"
    r"|(requirements.*|cmakelists|robots)\.txt",
    re.IGNORECASE,
)
_TEST = re.compile(
    r"(^|/)(tests?|__tests__|spec|testdata|fixtures)/|(^|/)(test_[^/]*|conftest|tests?)\.\w+$"
    r"|([._](test|spec)|Tests?)\.\w+$"
)
_MINIFIED_LINE = 500


def is_test(name: str) -> bool:
    return language_of(name) != PROSE and bool(_TEST.search(name))


def folder_objection(folder: Path) -> str | None:
    if folder.name.startswith("."):
        return "hidden"
    if (folder / "pyvenv.cfg").exists():
        return VENDORED
    if (folder / "bench.toml").exists() and (folder / "answer_keys").exists():
        return "another bench"
    return _FOLDERS.get(folder.name)


def name_objection(name: str, named: bool) -> str | None:
    """A file that the user `named` is refused only if it must be."""
    if _SECRET_FILE.fullmatch(name):
        return SECRET
    if PurePosixPath(name).suffix.lower() in FOREIGN:
        return FOREIGN_FIX
    if named:
        return None
    if name.startswith((".", "~$")):
        return "hidden"
    if language_of(name) is None:
        return "binary, or neither a document nor code"
    if _BOILERPLATE.fullmatch(name):
        return "boilerplate"
    return GENERATED if _GENERATED_FILE.fullmatch(name) else None


def holds_secret(data: bytes) -> bool:
    if any(pattern.search(data) for pattern in _SECRET_TEXTS):
        return True
    return any(_SECRET_NAME.search(data, max(0, at.start() - 20), at.start()) for at in _RANDOM_VALUE.finditer(data))


def content_objection(name: str, data: bytes, named: bool) -> str | None:
    data = data.replace(b"\0", b"")  # so that the patterns also match in UTF-16
    if holds_secret(data):
        return SECRET
    if named or language_of(name) == PROSE:
        return None
    lines = max(data.count(b"\n"), data.count(b"\r")) + 1
    return GENERATED if len(data) > _MINIFIED_LINE * lines or _GENERATED_MARK.search(data[:1000]) else None
