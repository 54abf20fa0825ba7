"""Where settings come from. Later sources win: the file, the environment, then the caller."""

import json
import os
import tomllib
from pathlib import Path
from typing import Any, get_origin

import platformdirs

from loopjudge.config.settings import Settings
from loopjudge.errors import InputError, UsageError
from loopjudge.files.text import read_text

ENV_PREFIX = "LOOPJUDGE_"
DEFAULT_FILE = Path("loopjudge.toml")
_NOT_SETTINGS = {"LOOPJUDGE_HOME", "LOOPJUDGE_CONFIG"}


def load_settings(config: str | os.PathLike[str] | None = None, **overrides: Any) -> Settings:
    """Read `config` (else $LOOPJUDGE_CONFIG, else ./loopjudge.toml), then $LOOPJUDGE_<KEY>, then
    the overrides that are not None."""
    values: dict[str, Any] = {}
    origins: dict[str, str] = {}
    named = config or os.environ.get("LOOPJUDGE_CONFIG")
    if named or DEFAULT_FILE.is_file():
        path = Path(named or DEFAULT_FILE)
        values = _read_toml(path)
        origins = dict.fromkeys(values, str(path))
    for name, text in os.environ.items():
        if name.startswith(ENV_PREFIX) and name not in _NOT_SETTINGS and text:
            key = name.removeprefix(ENV_PREFIX).lower()
            values[key], origins[key] = parse_value(key, text), f"${name}"
    for key, value in overrides.items():
        if value is not None or key not in Settings.model_fields:
            values[key] = value
            origins.pop(key, None)
    return Settings.parse(values, origins)


def parse_value(key: str, text: str) -> Any:
    """A setting written as text: lists are `a,b` and tables `a=1,b=2`, or either is JSON."""
    field = Settings.model_fields.get(key)
    container = get_origin(field.annotation) if field else None
    if container not in (list, dict):
        return text
    try:
        return json.loads(text)
    except ValueError:
        items = [item.strip() for item in text.split(",") if item.strip()]
        pairs = (item.partition("=") for item in items)
        return items if container is list else {name.strip(): value for name, _, value in pairs}


def home_folder() -> Path:
    """The folder for the cache and hook state. It is not created here."""
    return Path(os.environ.get("LOOPJUDGE_HOME") or platformdirs.user_cache_dir("loopjudge"))


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except InputError as error:
        raise UsageError(str(error)) from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path}: not valid TOML: {error}") from None
