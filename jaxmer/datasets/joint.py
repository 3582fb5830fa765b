"""TRANSITIONAL: the old form of `joint_data`, until its callers have moved."""

import types
from typing import Any

from jaxmer.datasets import joint_data
from jaxmer.datasets.starter import SONGBOOK  # noqa: F401

JointData = Any
SHEET_CORPORA = ("greer", "tuesday_ukes", "musicparsed", "worshipcommons")


def load(data: Any) -> Any:
    found = joint_data.load(data)
    changed = {"summary": found.summary.to_json(), "fingerprints": lambda: found.fingerprints}
    return types.SimpleNamespace(**vars(found) | changed)
