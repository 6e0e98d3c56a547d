"""Language detection by file suffix."""

from pathlib import PurePath

PROSE = "prose"

_SUFFIXES = {
    PROSE: ".txt .text .md .markdown .rst .adoc .org .tex .docx .epub .html .htm .xhtml .pdf",
    "python": ".py .pyi",
    "javascript": ".js .mjs .cjs .jsx",
    "typescript": ".ts .mts .cts .tsx",
    "go": ".go",
    "java": ".java",
    "rust": ".rs",
    "c": ".c .h",
    "cpp": ".cc .cpp .cxx .hpp",
    "csharp": ".cs",
    "kotlin": ".kt .kts",
    "php": ".php",
    "ruby": ".rb",
    "scala": ".scala",
    "shell": ".sh .bash",
    "sql": ".sql",
    "swift": ".swift",
}
_LANGUAGES = {suffix: language for language, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}


def detect_language(name: str) -> str | None:
    """Return `PROSE`, a programming language, or None for an unknown suffix."""
    return _LANGUAGES.get(PurePath(name).suffix.lower())


def is_prose(name: str) -> bool:
    """A file with an unknown suffix also counts as prose."""
    return detect_language(name) in (PROSE, None)
