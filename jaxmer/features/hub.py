"""Models on the Hugging Face Hub, which is asked only for what the cache lacks."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from jaxmer.errors import FileError, JaxmerError
from jaxmer.log import logger

WEIGHTS = "model.safetensors"


def locate(
    name: str,
    files: Sequence[str],
    needs: Sequence[Sequence[str]],
    check: Callable[[Path], object] | None = None,
) -> Path:
    """Returns a folder as it is, or the folder of a named model in Hugging Face's cache.

    That cache is `~/.cache/huggingface/hub`, unless `HF_HOME` or `HF_HUB_CACHE` moves it.

    Args:
        name: A folder, or a model's name on the Hub.
        files: The files to download, of those that the model has.
        needs: A cached model is whole if it has its weights and one file of each of these lists.
        check: Called with a folder that holds the model's config.json, before the other files are
            downloaded. It raises an error to refuse the model.
    """
    if (folder := Path(name).expanduser()).is_dir():
        return folder
    if not re.fullmatch(r"\w[\w.-]*(?:/[\w.-]+)?", name):
        raise FileError(name, "no such folder")
    import huggingface_hub  # Slow to import, and the default models do not need it.

    def download(wanted: Sequence[str]) -> Path:
        try:
            return Path(huggingface_hub.snapshot_download(name, allow_patterns=list(wanted)))
        except Exception as error:  # The Hub's client and its HTTP library have no common error.
            listed = ", ".join(" or ".join(choices) for choices in needs)
            raise JaxmerError(
                f"{name} is no folder, and Hugging Face did not supply it "
                f"({type(error).__name__}). Name a folder with its {WEIGHTS}, {listed}"
            ) from error

    cached = huggingface_hub.try_to_load_from_cache(name, WEIGHTS)
    if isinstance(cached, str):
        present = {path.name for path in Path(cached).parent.iterdir()}
        if all(present.intersection(choices) for choices in needs):
            return Path(cached).parent
    if check:
        check(download(["config.json"]))
    logger.info("Downloading %s, once, into %s.", name, huggingface_hub.constants.HF_HUB_CACHE)
    return download(files)
