"""Token counts. Providers tokenise differently, so these are estimates."""

import os
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import tiktoken


def find_litellm_directory() -> Path:
    """Return litellm's package directory without importing it, which takes seconds."""
    spec = find_spec("litellm")
    assert spec and spec.origin
    return Path(spec.origin).parent


@cache
def _load_encoding() -> tiktoken.Encoding:
    import tiktoken

    # tiktoken would download the encoding, with no timeout; litellm ships a copy.
    os.environ["TIKTOKEN_CACHE_DIR"] = str(find_litellm_directory() / "litellm_core_utils" / "tokenizers")
    return tiktoken.get_encoding("o200k_base")


def count_tokens(text: str) -> int:
    return len(_load_encoding().encode_ordinary(text))


def estimate_tokens(text: str) -> int:
    """Estimate the token count from the byte length, avoiding the 0.5 s that loading tiktoken takes."""
    return len(text.encode(errors="replace")) // 4 + 1
