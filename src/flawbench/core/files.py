"""File reading, atomic writing and content digests."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import chardet
import msgspec

from flawbench.core.errors import BenchError
from flawbench.core.records import Record

MAX_FILE_BYTES = 50_000_000

_output_path: ContextVar[Path | None] = ContextVar("output", default=None)


class OutputIsInputError(Exception):
    """The output file is also an input. Not a BenchError, because callers skip files that raise one."""


@contextmanager
def forbid_reading(output: Path | None) -> Iterator[None]:
    """Make any read of `output` raise OutputIsInputError. A command's inputs are known only as it reads them."""
    token = _output_path.set(output)
    try:
        yield
    finally:
        _output_path.reset(token)


def is_same_file(a: Path, b: Path) -> bool:
    """Compare by file identity, because many file systems ignore case."""
    return a.exists() and b.exists() and a.samefile(b)


class DecodedFile(Record, frozen=True):
    """A text file's content and encoding."""

    raw: str  # with the original line endings, without a byte-order mark
    encoding: str

    @property
    def text(self) -> str:
        return self.raw.replace("\r\n", "\n").replace("\r", "\n")


def decode_file(data: bytes, location: str) -> DecodedFile:
    encoding = chardet.detect(
        data,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=MAX_FILE_BYTES,
        prefer_superset=True,
        no_match_encoding=None,
    )["encoding"]
    if encoding is None:
        raise BenchError(f"{location}: this is not a text file. Save it as UTF-8 text.")
    return DecodedFile(data.decode(encoding), "utf-8" if data.isascii() and b"\0" not in data else encoding)


def read_bytes(path: Path, location: str | None = None) -> bytes:
    """Read at most MAX_FILE_BYTES. Errors name the file as `location`, or else as `path`."""
    try:
        if (output := _output_path.get()) and is_same_file(path, output):
            raise OutputIsInputError
        if path.stat().st_size > MAX_FILE_BYTES:
            raise BenchError(f"{location or path}: larger than the {MAX_FILE_BYTES // 10**6} MB limit. Split it.")
        return path.read_bytes()
    except OSError as error:
        raise BenchError(f"{location or path}: cannot be read ({error.strerror}). Check the path.") from error


def read_decoded_file(path: Path, location: str | None = None) -> DecodedFile:
    return decode_file(read_bytes(path, location), location or str(path))


def read_text(path: Path, location: str | None = None) -> str:
    return read_decoded_file(path, location).text


def write_file(path: Path, content: str | bytes) -> None:
    """Replace `path` atomically, so that a crash leaves the previous content intact. Text is encoded as UTF-8.

    The file mode and symbolic links to the file are preserved.
    """
    path = Path(os.path.realpath(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with temporary_path.open("wb") as file:
            if path.exists():  # before the content, which may be private
                shutil.copymode(path, temporary_path)
            file.write(content.encode(errors="replace") if isinstance(content, str) else content)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def encode_indented_json(value: object) -> bytes:
    """Encode `value` as indented JSON, for files that users read and commit."""
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"


def replace_surrogates(text: str) -> str:
    """Replace lone surrogates, which file names and JSON strings can hold but UTF-8 cannot encode."""
    return text.encode(errors="replace").decode()


def sanitize_filename(name: str) -> str:
    """Return `name` with its non-UTF-8 bytes decoded as Latin-1."""
    return re.sub("[\ud800-\udfff]", lambda match: chr(byte) if (byte := ord(match[0]) % 256) >= 0xA0 else "_", name)


def format_relative_path(path: Path, base: Path) -> str:
    """Return `path` relative to `base` with forward slashes, or absolute if it is on another Windows drive."""
    path, base = path.absolute(), base.absolute()
    return replace_surrogates(Path(os.path.relpath(path, base) if path.anchor == base.anchor else path).as_posix())


def compute_digest(*values: object) -> str:
    """Return a 16-digit hash of `values` that is the same on every machine. Stored ids depend on it."""
    return hashlib.sha256(msgspec.json.encode(values, order="sorted")).hexdigest()[:16]
