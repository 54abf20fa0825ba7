"""Settings: one flat model, filled from a TOML file, the environment and flags."""

from loopjudge.config.settings import Settings
from loopjudge.config.sources import home_folder, load_settings

__all__ = ["Settings", "home_folder", "load_settings"]
