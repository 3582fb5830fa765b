"""The models that a config can name, for text and for audio.

A model joins by a call of `register_model`: in a file of `jaxmer/zoo`, or in any module or config
of your own. Nothing here imports a module because a stored file names it.
"""

import dataclasses
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import flax.linen as nn
from ml_collections import ConfigDict

from jaxmer import storage
from jaxmer.errors import JaxmerError

Modality = Literal["text", "audio"]


@dataclasses.dataclass(frozen=True, eq=False)
class Setup:
    """What a model is built from, in a run and again from its export.

    Attributes:
        outputs: The names of the classes, labels or values. The module gives a logit for each.
        options: The config's `model` section.
        folder: The workdir or the export, which holds files such as the lexicon.
        kind: The kind of target, such as "classes" or "regression".
        encoder: For a model with a pretrained text encoder, its name on the Hub or its folder.
        cache: Whether inputs that are slow to compute may be kept on disk.
    """

    outputs: Sequence[str]
    options: ConfigDict
    folder: storage.Place = Path()
    kind: str = "classes"
    encoder: str = ""
    cache: bool = False


@dataclasses.dataclass(frozen=True)
class ModelSpec:
    """All that training, scoring and exporting need to know of a model.

    Attributes:
        name: What a config calls it.
        title: Its name in reports. In a text model's, `$vectors`, `$elmo` and `$encoder` stand
            for what the run started from.
        module: Builds the Flax module.
        inputs: For text, turns texts into `features.batches.Inputs`. The texts keep their case.
        first_weights: Returns part of the variables, such as `{"params": {"pretrained": ...}}`,
            to replace the random ones.
        sample_rate: For audio, the rate in Hz of the samples that it takes. 0 marks a text model.
        pretraining: For text, what the job prepares first. "subwords" is a lexicon and a table of
            subword vectors, "lyrics2vec" is that table trained on the lyrics, and "bilm" is ELMo.
        encoder: For text, which of the config's `encoder.small` and `encoder.large` it reads.
        fine_tunes: Whether it trains that encoder, with the config's `finetune` settings.
        defined_in: The module that registered it, if that is outside jaxmer. Set on registering.
        config_file: That module's file, if it is a config. Set on registering.
    """

    name: str
    title: str
    module: Callable[[Setup], nn.Module]
    inputs: Callable[[Setup, Sequence[str]], Any] | None = None
    first_weights: Callable[[Setup], Mapping[str, Any]] = lambda _: {}
    sample_rate: int = 0
    pretraining: Literal["", "subwords", "lyrics2vec", "bilm"] = ""
    encoder: Literal["", "small", "large"] = ""
    fine_tunes: bool = False
    defined_in: str = ""
    config_file: str = ""

    @property
    def modality(self) -> Modality:
        return "audio" if self.sample_rate else "text"


_MODELS: dict[Modality, dict[str, ModelSpec]] = {"text": {}, "audio": {}}
_RESERVED = ("majority", "tfidf", "ensemble", "lyrics2vec", "bilm")  # Rows and stages of a run.


def register_model(spec: ModelSpec) -> ModelSpec:
    """Lets configs name a model, and returns its spec. Only its own module may replace it."""
    frame = inspect.stack(0)[1].frame
    caller = frame.f_globals
    module = caller["__name__"]
    if "__file__" in caller and (module == "__main__" or not _is_importable(module, caller)):
        module = Path(caller["__file__"]).stem  # A script or a config, which is run by its path.
    if not module.startswith("jaxmer."):
        is_config = "__file__" in caller and "get_config" in (*frame.f_code.co_names, *caller)
        file = str(Path(caller["__file__"]).resolve()) if is_config else ""
        spec = dataclasses.replace(spec, defined_in=module, config_file=file)
    if not spec.name.isidentifier() or spec.name in _RESERVED:
        raise JaxmerError(
            f"{spec.name!r} cannot name a model; use letters, digits and underscores, "
            f"and none of {', '.join(_RESERVED)}"
        )
    if spec.modality == "text" and spec.inputs is None:
        raise JaxmerError(f"the model {spec.name!r} needs `inputs` for text, or a `sample_rate`")
    before = _MODELS[spec.modality].get(spec.name, spec)
    if before.defined_in != spec.defined_in:
        raise JaxmerError(
            f"{before.defined_in or 'jaxmer'} has a model {spec.name!r}; choose another name"
        )
    _MODELS[spec.modality][spec.name] = spec
    return spec


def _is_importable(module: str, namespace: Mapping[str, Any]) -> bool:
    return module in sys.modules and Path(namespace["__file__"]).stem in (
        module.rpartition(".")[2],
        "__init__",
    )


def own_models() -> list[ModelSpec]:
    """The models that were registered from outside jaxmer."""
    return [spec for specs in _MODELS.values() for spec in specs.values() if spec.defined_in]


def names(modality: Modality) -> list[str]:
    return list(_MODELS[modality])


def get(name: str, modality: Modality, defined_in: str = "") -> ModelSpec:
    """The registered model of this name.

    Args:
        name: The model's name.
        modality: "text" or "audio".
        defined_in: The module that a workdir or an export names for it, if any.

    Raises:
        JaxmerError: No such model is registered. The message says what to import.
    """
    if name in _MODELS[modality]:
        return _MODELS[modality][name]
    if defined_in:
        raise JaxmerError(
            f"the model {name!r} is defined in the module {defined_in!r}, and loading runs no "
            f"code. If you trust it, first `import {defined_in}`, or add --import={defined_in}.py"
        )
    raise JaxmerError(f"unknown {modality} model {name!r}; known: {', '.join(names(modality))}")
