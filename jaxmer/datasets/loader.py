"""The one loader of labelled data: find, label, segment, group, split."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from jaxmer.datasets import audio_data, fusion_data, lyrics_data
from jaxmer.datasets.dataset import Dataset
from jaxmer.datasets.sounds import Form

RATE = audio_data.RATE


def load(
    data: ConfigDict,
    inputs: Collection[str],
    *,
    forms: Mapping[str, Form] | None = None,
    rate: int = RATE,
    trained: Sequence[str] | None = None,
    stored: Mapping[str, Any] | None = None,
) -> Dataset:
    """Reads what `config.data` names, or else the starter songbook.

    Args:
        data: The config's section. If it has `modalities`, a song may lack some of the inputs.
        inputs: Some of `dataset.INPUTS`.
        forms: Those in which the model hears each clip. By default, the mixture as it is given.
        rate: Of the samples.
        trained: The labels of a finished model. All is then for testing, unless a split is given.
        stored: The `data.json` of a run that goes on, which keeps its split.
    """
    forms = {"mixture": lambda signal: signal} if forms is None else forms
    if "modalities" in data or len(inputs) > 1:
        data = ConfigDict({"whisper": ""} | data.to_dict() | {"modalities": ",".join(inputs)})
        return fusion_data.load(data, forms, trained, stored, rate=rate)
    if "audio" in inputs:
        return audio_data.load(data, forms, trained, stored, rate=rate)
    return lyrics_data.load(data, trained, stored)
