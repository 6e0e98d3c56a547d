"""Embedding vectors, requested and stored like any other reply."""

from collections.abc import Iterable
from math import hypot

import msgspec

from flawbench.core.errors import BenchError
from flawbench.core.records import Document, Item, NoVerdict
from flawbench.dataset.items import make_item
from flawbench.inference.runner import Runner

type Vector = tuple[float, ...]

_MAX_TEXT_LENGTH = 2_000


def _parse_vector(text: str, item: Item) -> Vector | NoVerdict:
    try:
        vector = msgspec.json.decode(text, type=list[float])
    except msgspec.DecodeError:
        return NoVerdict("unreadable")
    return tuple(value / norm for value in vector) if (norm := hypot(*vector)) else NoVerdict("empty")


def embed_texts(runner: Runner, model_name: str, texts: Iterable[str]) -> dict[str, Vector]:
    """Return the unit vector of each of `texts`. A text whose request fails has none."""
    if runner.get_model(model_name).backend != "provider":
        raise BenchError(f"`embedding_model` must be a model that litellm reaches; got {model_name}.")
    unique_texts = sorted(set(texts))
    items = [make_item("embedding", [Document("text", text[:_MAX_TEXT_LENGTH])]) for text in unique_texts]
    vectors = runner.run_task(model_name, "embedding", "", items, _parse_vector)
    return {
        text: vector for text, vector in zip(unique_texts, vectors, strict=True) if not isinstance(vector, NoVerdict)
    }
