"""Settings as the Python interface takes them: `settings=`, and any setting by keyword."""

from typing import Any

from loopjudge.config.settings import PRESETS, Settings
from loopjudge.config.sources import load_settings


def choose_settings(
    base: Settings | None, keywords: dict[str, Any], earlier: dict[str, Any] | None = None
) -> tuple[Settings, dict[str, Any]]:
    """The settings in force, and the values among them that the caller chose.

    `keywords` outrank `base`. With no `base` they outrank `earlier` choices, which outrank the
    environment and the file.
    """
    fields = Settings.model_fields
    given = {
        key: value for key, value in keywords.items() if value is not None or key not in fields
    }
    if base is None:
        chosen = (earlier or {}) | given
        return load_settings(**chosen), chosen
    inherited = {key: getattr(base, key) for key in base.model_fields_set}
    if "sensitivity" in given:  # the old preset's values must not pass for chosen ones
        preset = PRESETS[base.sensitivity]
        inherited = {key: v for key, v in inherited.items() if preset.get(key, ...) != v}
    chosen = inherited | given
    return Settings.parse(chosen) if given else base, chosen
