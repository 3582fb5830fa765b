"""Distillation (Hinton et al. 2015): a text model also learns the outputs of a teacher export."""

from collections.abc import Mapping

import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from jaxmer.datasets import affect_labels
from jaxmer.datasets.dataset import Dataset
from jaxmer.errors import FileError
from jaxmer.experiments.learners.base import Context
from jaxmer.inference import exports, lyrics_model, text_models
from jaxmer.training import objectives
from jaxmer.training.objectives import Loss, Objective


def fingerprints(context: Context) -> dict[str, str]:
    """That of any teacher. It also notes the teacher's terms, which a student's export takes on."""
    if not (name := context.config.distillation.teacher):
        return {}
    folder = exports.find(name, lyrics_model.SIZES)
    context.record["teacher_research_only"] = exports.read(folder).get("research_only", False)
    return {"weights of the teacher": exports.name("checksum", [folder])}


def targets(teacher: str, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """Returns the teacher's `[rows, names]` outputs for a head, with NaN for any that it lacks."""
    model, target = exports.load_network(teacher), dataset.target
    texts = dataset.column("text")[rows].tolist()
    if isinstance(model, lyrics_model.LyricsModel) and affect_labels.known_names(target):
        scale = float(np.nanmin(dataset.labels)), float(np.nanmax(dataset.labels))
        scores = model.score_texts(list(map(lyrics_model.Text.of, texts)))
        return affect_labels.from_scores(target, scores, scale)
    own = model.target if isinstance(model, text_models.TrainedTextModel) else None
    if own and (own.kind, set(own.names)) == (target.kind, set(target.names)):
        return np.array([[row[name] for name in target.names] for row in model.predict(texts)])
    raise FileError(teacher, "not a text model that has these labels", ", ".join(target.names))


def loss(context: Context, fold: int, by_labels: Loss, heads: Mapping[str, Objective]) -> Loss:
    """Mixes a network's loss with its loss against any teacher's outputs for the training texts.

    Args:
        context: Its config has the section `distillation`.
        fold: The fold to learn in.
        by_labels: The usual loss.
        heads: Each head's objective, in the order of the network's logits.
    """
    options, whole = context.config.distillation, context.whole
    if not options.teacher:
        return by_labels
    rows = whole.rows("train", fold)
    soft = {name: targets(options.teacher, whole.head(name), rows) for name in heads}
    places = objectives.columns([objective.target for objective in heads.values()])

    def mixed(outputs: Mapping[str, Array], batch: Mapping[str, Array]) -> Array:
        losses = jnp.zeros(len(batch["examples"]))
        for (name, objective), columns in zip(heads.items(), places, strict=True):
            logits = outputs["logits"][:, columns]
            wanted = jnp.asarray(soft[name])[jnp.searchsorted(rows, batch["examples"])]
            if objective.target.kind == "classes":
                losses += optax.softmax_cross_entropy(logits, jnp.nan_to_num(wanted))
            else:
                losses += objective.losses(logits, wanted)
        weight: float = options.weight
        return (1 - weight) * by_labels(outputs, batch) + weight * losses.mean(where=batch["real"])

    return mixed
