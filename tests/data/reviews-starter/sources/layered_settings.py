"""Settings in layers: a JSON file may name, under "extends", one other file that it builds on.

The files are the operator's own and are trusted, so "extends" may point anywhere.
"""

import json
from copy import deepcopy
from pathlib import Path
from typing import Any

Settings = dict[str, Any]


class SettingsError(Exception):
    """The settings are unreadable, malformed or incomplete."""


def merge(base: Settings, override: Settings) -> Settings:
    """A new mapping in which `override` wins. Objects merge key by key; other values are replaced."""
    merged = deepcopy(base)
    for key, value in override.items():
        if isinstance(value, dict) and isinstance(merged.get(key), dict):
            merged[key] = merge(merged[key], value)
        else:
            merged[key] = deepcopy(value)
    return merged


def load(path: Path) -> Settings:
    """The file's settings, laid over those of the file that it extends.

    A relative "extends" starts from the folder that holds the file, once symbolic links are followed.
    Raises SettingsError if a file in the chain is unreadable or malformed, or the chain is circular.
    """
    return _load_chain(path)


def lookup(settings: Settings, *keys: str) -> Any:
    """The value under the nested keys, as in lookup(settings, "mail", "host")."""
    value: Any = settings
    for key in keys:
        if not isinstance(value, dict) or key not in value:
            raise SettingsError(f"the setting {'.'.join(keys)} is missing")
        value = value[key]
    return value


def _load_chain(path: Path, seen: set[Path] | None = None) -> Settings:
    if seen is None:
        seen = set()
    path = _resolve(path)
    if path in seen:
        raise SettingsError(f"{path} extends itself, directly or through other files")
    seen.add(path)

    own = _read(path)
    if "extends" not in own:
        return own
    parent = own.pop("extends")
    if not isinstance(parent, str) or not parent:
        raise SettingsError(f'{path}: "extends" must be a file name')
    inherited = _load_chain(path.parent / parent, seen)
    return merge(inherited, own)


def _resolve(path: Path) -> Path:
    try:
        return path.resolve()
    except (OSError, RuntimeError, ValueError) as error:
        raise SettingsError(f"cannot resolve {path}: {error}") from error


def _read(path: Path) -> Settings:
    try:
        layer = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise SettingsError(f"cannot read {path}: {error}") from error
    if not isinstance(layer, dict):
        raise SettingsError(f"{path} must hold a JSON object")
    return layer
