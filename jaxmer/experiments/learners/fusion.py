"""Late fusion: a model of each input, and weights that pool each set of them."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from sklearn.preprocessing import StandardScaler

from jaxmer import settings, storage
from jaxmer.datasets import splits
from jaxmer.datasets.dataset import INPUTS, Dataset
from jaxmer.errors import JaxmerError
from jaxmer.experiments import folds
from jaxmer.experiments.learners import audio, given, text
from jaxmer.experiments.learners.base import Context, Learner, memoized
from jaxmer.inference import pools
from jaxmer.inference.members import save_chords
from jaxmer.log import logger
from jaxmer.models import linear
from jaxmer.music.songs import MULTI_LABEL, TARGETS
from jaxmer.reports import cards
from jaxmer.reports import supervised as report
from jaxmer.reports.results import Results
from jaxmer.training import probes

_MEMBER_OF_FORM = {"mixture": "audio", "vocals": "vocals"}
_MOST_MEMBERS = 6  # Each set of them is a row.


class ChordModel(Learner):
    """A linear model of chords. It learns from the training part alone, so a pool can weigh it."""

    name, title, inputs = "chords", "Linear model", ("chords",)
    tolerance = 1e-4

    def features(self, dataset: Dataset) -> np.ndarray:
        assert dataset.chords is not None
        return dataset.chords

    @memoized
    def affine(self, fold: int) -> np.ndarray:
        """The `[features + 1, names]` map to logits or values. The last row is the bias."""
        dataset, objective = self.dataset, self.objective(fold)
        rows = dataset.rows("train", fold)
        features, labels = self.features(dataset)[rows], dataset.labels[rows]
        if dataset.target.kind != "classes":
            probe = probes.fit(features, labels, dataset.column("group")[rows], objective)
            return np.vstack(objective.exported_layer(probe.kernel, probe.bias)).round(5)
        # Shares are not scaled: a rare one would get a vast weight.
        scaler, balances = StandardScaler(with_std=False), [self.config.train.class_weights]
        logistic = linear.Logistic(
            len(objective.target.names), [1], balances, scaler, tolerance=self.tolerance
        )
        return logistic.fit(features, labels).affine().round(5)

    def predict(self, fold: int, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
        found = self.features(dataset)[rows] @ self.affine(fold)[:-1] + self.affine(fold)[-1]
        return found if dataset.target.is_regression else self.objective(fold).interpret(found)

    def export(self, fold: int, out: storage.Place, results: cards.Scorer) -> None:
        weights = self.affine(fold)
        save_chords(out, self.dataset.target, weights, self.context.about, cards.PART_CARD)


def models(context: Context) -> list["Fusion"]:
    """A model of each of `data.modalities` and `data.forms`, and a row for each set of them."""
    data = context.config.data
    # `predict` cannot run a pool of several labels, which matters only if there could be an export.
    targets = tuple(name for name in TARGETS if name != MULTI_LABEL or data.features)
    settings.require(context.config, {"data.target": targets})
    wanted = settings.chosen_names("data.modalities", data.modalities, (*INPUTS, "features"))
    settings.chosen_names("data.forms", data.forms, _MEMBER_OF_FORM)
    found: dict[str, Learner] = {"chords": ChordModel(context), "lyrics": text.song_model(context)}
    for model in audio.models(context):
        model.folder = _MEMBER_OF_FORM[model.form]
        found[model.folder] = model
    found = {name: each for name, each in found.items() if each.inputs[0] in wanted}
    members = {name: each for name, each in found.items() if each.has_enough}
    if not context.restored:
        for name in dict.fromkeys(found[name].inputs[0] for name in found if name not in members):
            hint = "; --config.data.whisper transcribes them" if name == "lyrics" else ""
            logger.warning("Too few clips have %s to train on%s.", name, hint)
    if data.features or "features" in wanted:
        members |= {probe.name: probe for probe in given.probes(context)}
    if len(members) > _MOST_MEMBERS:
        raise JaxmerError(f"fusion pools up to {_MOST_MEMBERS} models, not {', '.join(members)}")
    if not members:
        raise JaxmerError(f"too few clips have {' or '.join(wanted)} to train on")
    return [Fusion(context, members, names) for names in pools.subsets(list(members))]


class Fusion(Learner):
    """Pools some members' opinions, with weights that are fitted on their held-out outputs.

    An opinion is a member's log-probabilities of classes, its probabilities of labels, or its
    ratings. A pool of one member calibrates it.
    """

    def __init__(
        self, context: Context, everyone: Mapping[str, Learner], names: Sequence[str]
    ) -> None:
        super().__init__(context)
        self._everyone, self.members = everyone, {name: everyone[name] for name in names}
        self.name, self.parts = "+".join(names), list(self.members.values())
        self.method = report.say("fusion")
        usual = {"lyrics": ["tfidf", "audio"], "lyrics+audio+vocals": ["lyrics+audio"]}
        self.against = [*(names if names[1:] else ["majority", "mean"]), *usual.get(self.name, [])]
        self.highlights = ["audio"] if self.name == "vocals" else []
        if len(names) == len(everyone) > 1:
            self.highlights = names

    @property
    def title(self) -> str:  # type: ignore[override]
        forms = {"audio": "mixture"} if "vocals" in self._everyone else {}
        title = " + ".join(forms.get(name, name) for name in self.members).capitalize()
        first, *others = self.parts
        if others or self._given:
            return title if others else first.title
        return f"{title}: {getattr(first, 'model_title', first.title)}"

    def _opinions(self, outputs: Callable[[Learner], np.ndarray]) -> dict[str, np.ndarray]:
        found = {name: outputs(member) for name, member in self.members.items()}
        if self.dataset.target.kind != "classes":
            return found
        return {name: np.log(each.clip(np.finfo(float).tiny)) for name, each in found.items()}

    @memoized
    def rule(self, fold: int) -> pools.Rule:
        """The weights of each set of its members."""
        opinions, dataset = self._opinions(lambda m: m.held_out_for_all(fold)), self.dataset
        if dataset.target.kind == "classes":
            return pools.LogOpinionPool.fit(opinions, dataset.labels)
        mean = folds.constant(dataset, dataset.rows("train", fold))
        return pools.LinearPool.fit(opinions, dataset.labels, mean.tolist())

    def _pooled(self, fold: int, outputs: Callable[[Learner], np.ndarray]) -> np.ndarray:
        pooled = self.rule(fold).pool(self._opinions(outputs))
        if self.dataset.target.kind == "classes":
            return np.exp(pooled)
        return pooled if self.dataset.target.is_regression else pooled.clip(0, 1)

    def predict(self, fold: int, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
        return self._pooled(fold, lambda member: member.predict_for_all(fold, dataset, rows)[rows])

    def validation_score(self, fold: int) -> float:
        """On the clips that every member of the run has held out, so that all sets compare."""
        dataset = self.dataset
        usable = np.isin(dataset.folds[fold], splits.FITTED)
        for member in self.parts if self.context.request.stage else self._everyone.values():
            if member.is_trained(fold):
                held_out = member.held_out_for_all(fold).reshape(len(usable), -1)[:, 0]
                usable &= ~np.isnan(held_out) | ~member.present(dataset)
        rows = np.flatnonzero(usable)
        pooled = self._pooled(fold, lambda member: member.held_out_for_all(fold)[rows])
        return self.context.levels.selection_score(rows, folds.filled(dataset, fold, pooled))

    def describe(self, results: Results, tested: Dataset, scored: Sequence[int]) -> Results:
        """The largest set says which clips have each input, and shows its predictions."""
        rows = results.boards[0].rows
        if self is not self.peers(Fusion, results)[-1]:
            return results
        ids = tested.column("id")
        is_tested = np.isin(ids, rows[self.name].predictions.ids)
        having = {
            name: ids[is_tested & each.present(tested)] for name, each in self.members.items()
        }
        weights = {f"fold{fold + 1}": self.rule(fold).weights for fold in scored}
        sections = list(report.details(tested, rows[self.name]))
        return report.by_input(results, having).extended(
            [said for part in self._given for said in part.warnings], sections, {"weights": weights}
        )

    @property
    def _given(self) -> list[given.GivenProbe]:
        return [part for part in self.parts if isinstance(part, given.GivenProbe)]

    def precedence(self, fold: int) -> float | None:
        """`predict` cannot make given features, so no pool of them is exported."""
        if not self._given:
            return None if self.dataset.target.kind == "multi_label" else 0.0
        is_alone = not self.parts[1:] and self.is_trained(fold)
        return self.parts[0].precedence(fold) if is_alone else None

    def export(self, fold: int, out: storage.Place, results: cards.Scorer) -> None:
        if self._given:
            self.parts[0].export(fold, out, results)
            return
        network = next(filter(None, (getattr(part, "network", None) for part in self.parts)), None)
        shown = {"members": list(self.members), "network": network, "config": self.config}
        card = cards.render("fusion_model.md", results, self.dataset.summary, **shown)
        for name, member in self.members.items():
            member.export(fold, out / name, None)
        folders = {name: name for name in self.members}
        pools.save(out, folders, self.rule(fold), self.context.about, card)


def calibrated(context: Context) -> list["Calibrated"]:
    """Each model that `config.learners` names before it, calibrated."""
    if not (named := [each for each in context.learners if not each.is_baseline]):
        raise JaxmerError("--config.learners must name a model before calibrated")
    is_labels = context.whole and context.dataset.target.kind == "multi_label"
    if is_labels or any(isinstance(each, Fusion) for each in named):
        raise JaxmerError("calibrated is for single models of classes or of ratings")
    return [Calibrated(context, each) for each in named]


class Calibrated(Fusion):
    """Temperature scaling (Guo et al. 2017) on a model's held-out outputs. Ratings are shrunk."""

    def __init__(self, context: Context, model: Learner) -> None:
        super().__init__(context, {model.name: model}, [model.name])
        self.name, self.against, self.highlights = f"{model.name}_calibrated", [model.name], []
        self.method = ""

    @property
    def title(self) -> str:  # type: ignore[override]
        return f"{self.parts[0].title}, calibrated"

    def validation_score(self, fold: int) -> float | None:  # type: ignore[override]
        return self.parts[0].validation_score(fold)

    def precedence(self, fold: int) -> float | None:
        return None if self._given else self.parts[0].precedence(fold)

    def describe(self, results: Results, tested: Dataset, scored: Sequence[int]) -> Results:
        return results

    def export(self, fold: int, out: storage.Place, results: cards.Scorer) -> None:
        (model,), rule = self.parts, self.rule(fold)
        model.export(fold, out / model.name, results)
        card = f"# {self.title}\n\nThe folder `{model.name}` has the model, and its card.\n"
        pools.save(out, {model.name: model.name}, rule, self.context.about, card)
