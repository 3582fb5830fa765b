"""Models on the Hugging Face Hub, which is asked only for what the cache lacks."""

import re
from collections.abc import Sequence
from pathlib import Path

import huggingface_hub

from jaxmer.errors import FileError, JaxmerError

WEIGHTS = "model.safetensors"


def locate(name: str, files: Sequence[str], needs: Sequence[Sequence[str]]) -> Path:
    """A folder as it is, or a named model's `files`. It must have one of each entry of `needs`."""
    if (folder := Path(name).expanduser()).is_dir():
        return folder
    if not re.fullmatch(r"\w[\w.-]*(?:/[\w.-]+)?", name):
        raise FileError(name, "no such folder")
    cached = huggingface_hub.try_to_load_from_cache(name, WEIGHTS)
    if isinstance(cached, str):
        present = {path.name for path in Path(cached).parent.iterdir()}
        if all(present.intersection(choices) for choices in needs):
            return Path(cached).parent
    try:
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=list(files)))
    except Exception as error:  # The Hub's client and its HTTP library have no common error.
        listed = ", ".join(" or ".join(choices) for choices in needs)
        raise JaxmerError(
            f"{name} is no folder, and Hugging Face did not supply it ({type(error).__name__}). "
            f"Name a folder with its {WEIGHTS}, {listed}"
        ) from error
