"""Configs: loading them, presets, checking their settings, and naming a run for them."""

from jaxmer.settings.checks import flatten, require, require_setting
from jaxmer.settings.files import complete, load_config, override
from jaxmer.settings.presets import apply_presets, preset, split_names
from jaxmer.settings.runs import defining, other_data, recipe, run_name

__all__ = [
    "apply_presets",
    "complete",
    "defining",
    "flatten",
    "load_config",
    "other_data",
    "override",
    "preset",
    "recipe",
    "require",
    "require_setting",
    "run_name",
    "split_names",
]
