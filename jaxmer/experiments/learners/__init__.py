"""The learners that a config can name in `config.learners`, baselines among them.

A name stands for a function from a `Context` to some learners, or for a `Learner` class. It reads
its own settings from the config, and refuses bad ones. It is first called before any data is read.
"""

import pkgutil
from collections.abc import Callable, Iterable

from ml_collections import ConfigDict

from jaxmer import settings
from jaxmer.errors import JaxmerError
from jaxmer.experiments.learners.base import Context, Learner

Factory = Callable[[Context], Learner | Iterable[Learner]]

# jaxmer's own are imported when a config names them, since some need slow imports.
_FACTORIES: dict[str, str | Factory] = {
    "majority": "baselines:Majority",
    "constant": "baselines:constant",
    "tfidf": "baselines:tfidf",
    "mfcc": "audio:mfcc_baselines",
    "audio_model": "audio:models",
    "features": "given:probes",
    "affect": "affect:affect_model",
    "kernel": "kernel:kernel_heads",
    "mood_model": "mood_model:heads",
    "text_models": "text:models",
    "ensemble": "networks:Ensemble",
    "fusion": "fusion:models",
    "calibrated": "fusion:calibrated",
    "chord_valence": "valence:chord_valence",
    "sign_pool": "valence:sign_pool",
    "finished_model": "finished:with_baselines",
}


def register_learner(name: str, factory: Factory) -> None:
    """Lets `config.learners` name a `Learner` class, or a function that returns learners."""
    if isinstance(_FACTORIES.get(name), str):
        raise JaxmerError(f"jaxmer has a learner {name!r}; choose another name")
    _FACTORIES[name] = factory


def build(context: Context) -> list[Learner]:
    """Fills `context.learners` in the config's order, so that each can use those before it."""
    names = settings.chosen_names("learners", context.config.learners, _FACTORIES)
    for name in _with_features(names, context.config):
        entry = _FACTORIES[name]
        factory = pkgutil.resolve_name(f"{__name__}.{entry}") if isinstance(entry, str) else entry
        made = factory(context)
        listed = [made] if isinstance(made, Learner) else made
        context.learners += [learner for learner in listed if learner.has_enough]
    return context.learners


def _with_features(names: list[str], config: ConfigDict) -> list[str]:
    """`data.features` implies its learner, which then takes the place of the default CNN."""
    if not config.data.get("features") or {"features", "fusion"} & set(names):
        return names
    if "forms" in config.data and config.model.name == "cnn":
        names = [name for name in names if name not in ("mfcc", "audio_model")]
    last = names.index("calibrated") if "calibrated" in names else len(names)
    return [*names[:last], "features", *names[last:]]
