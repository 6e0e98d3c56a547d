"""Discovery of the user's files and their conversion to text."""

from flawbench.documents.discovery import (
    DiscoveredFile,
    DiscoveryResult,
    SkippedPath,
    discover_files,
    format_skipped_paths,
)
from flawbench.documents.parts import DocumentPart, extract_text, get_text_path, is_plain_text, read_parts

__all__ = [
    "DiscoveredFile",
    "DiscoveryResult",
    "DocumentPart",
    "SkippedPath",
    "discover_files",
    "extract_text",
    "format_skipped_paths",
    "get_text_path",
    "is_plain_text",
    "read_parts",
]
