"""From a trained model of each modality to metrics.json, the predictions and the report."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from jaxmer import storage
from jaxmer.datasets.fusion import FusionData
from jaxmer.errors import FileError
from jaxmer.experiments import audio_results
from jaxmer.experiments.heads import Head
from jaxmer.features import subwords
from jaxmer.inference import experts, text_models
from jaxmer.log import logger
from jaxmer.metrics import scores, significance
from jaxmer.models import linear, pooling
from jaxmer.reports import fusion as fusion_report
from jaxmer.reports import prediction_files
from jaxmer.training.workdir import Workdir
from jaxmer.version import __version__

START = "lyrics_start"
_STAGES = {"lyrics": "lyrics", "audio": "mixture"}  # The audio job's name for the same stage.
_MAX_WORDS = 1_024


@dataclasses.dataclass(frozen=True)
class Run:
    config: ConfigDict
    workdir: Workdir
    data: FusionData
    modalities: list[str]
    window: int

    @staticmethod
    def stage(modality: str, fold: int) -> str:
        return _STAGES[modality] + f"_fold{fold + 1}" * bool(fold)

    @functools.cached_property
    def stages(self) -> dict[str, tuple[str, int]]:
        """Each stage's modality and fold. The chords' linear model needs none."""
        folds = range(self.data.base.summary["folds"])
        names = [name for name in self.modalities if name in _STAGES]
        return {self.stage(name, fold): (name, fold) for fold in folds for name in names}

    def finished_folds(self) -> list[int]:
        trained = self.workdir.stages()
        waiting = {fold for stage, (_, fold) in self.stages.items() if stage not in trained}
        if 0 in waiting:
            raise FileError(self.workdir.path, "no fold is trained yet", "name a --stage")
        return [fold for fold in range(self.data.base.summary["folds"]) if fold not in waiting]

    @functools.cached_property
    def sound(self) -> audio_results.Run:
        return audio_results.Run(self.config, self.workdir, self.data.having("audio"), self.window)

    @functools.cached_property
    def start(self) -> text_models.TrainedModel:
        """The text model whose word vectors are kept, and whose recurrent layer learns on."""
        return text_models.load(storage.local(self.workdir.path / START))

    @property
    def blueprint(self) -> text_models.Blueprint:
        labels = self.data.base.summary["labels"]
        return dataclasses.replace(self.start.blueprint, outputs=labels, dropout=0.5, scaling=())

    @functools.cached_property
    def head(self) -> Head:
        texts = [words[:_MAX_WORDS] for words in self.data.words]
        inputs = subwords.looked_up(self.blueprint.lexicon, self.start.variables["table"], texts)
        return Head(self.workdir, self.blueprint.module().head, inputs)

    def harmonist(self, fold: int) -> experts.Harmonist:
        data, labels = self.data.having("chords"), self.data.base.summary["labels"]
        rows, choice = (
            data.rows(fold, "train"),
            linear.Choice(0, self.config.train.class_weights, 1.0),
        )
        weights = choice.affine(
            self.data.chords[rows], data.targets[rows], len(labels), scaled=False
        )
        return experts.Harmonist(labels, weights.round(5).tolist())

    def opinions(
        self, fold: int, on: "Run", rows: np.ndarray, step: int | None
    ) -> pooling.Opinions:
        """The logits that this fold's models give to the clips `rows` of the run `on`."""
        found = {}
        for name in self.modalities:
            has = on.data.present[name][rows]
            found[name] = np.full((len(rows), len(self.data.base.summary["labels"])), np.nan)
            if name == "chords":
                found[name] = self.harmonist(fold).logits(on.data.chords[rows])
            elif has.any():
                best = self.workdir.best(stage := self.stage(name, fold), step)
                if name == "lyrics":
                    found[name][has] = on.head.logits(best.variables, rows[has])
                else:
                    sound, size = on.data.base.forms["mixture"], self.config.train.batch_size
                    found[name][has] = self.sound.model(stage, best).logits(sound, rows[has], size)
        return found

    def weights(self, fold: int, step: int | None = None) -> pooling.Weights:
        rows = self.data.base.rows(fold, "validation")
        return pooling.fit(self.opinions(fold, self, rows, step), self.data.base.targets[rows])


def write(
    run: Run, tested: Run, folds: Sequence[int], step: int | None, out: storage.Place
) -> dict[str, Any]:
    """Scores each set of modalities on all test clips. One with none of them gets the majority."""
    base, labels = tested.data.base, run.data.base.summary["labels"]
    sets = {"+".join(names): names for names in pooling.subsets(run.modalities)}
    found = {name: np.full((len(base.clips), len(labels)), np.nan) for name in ("majority", *sets)}
    weights = {}
    for fold in folds:
        logger.info("Evaluating fold %s.", fold + 1)
        test = base.rows(fold if tested is run else 0, "test")
        learned = run.data.base.targets[run.data.base.rows(fold, "train")]
        found["majority"][test] = usual = linear.class_shares(learned, len(labels), len(test))
        weights[f"fold{fold + 1}"] = fitted = run.weights(fold, step)
        opinions = run.opinions(fold, tested, test, step)
        for name, names in sets.items():
            pooled = np.exp(pooling.pool({each: opinions[each] for each in names}, fitted))
            found[name][test] = np.where(np.isnan(pooled), usual, pooled)
    rows = np.flatnonzero(~np.isnan(found["majority"][:, 0]))

    def scored(rows: np.ndarray, pairs: Sequence[tuple[str, str]]) -> dict[str, Any]:
        made = {name: base.predictions(rows, values[rows]) for name, values in found.items()}
        return {
            "tested": len(rows),
            "results": {name: scores.summarise(each) for name, each in made.items()},
            "comparisons": significance.compare_pairs(made, pairs),
        }

    pairs = [(name, "majority") for name in run.modalities]
    pairs += [(a, b) for a, b in itertools.product(sets, run.modalities) if b in sets[a] and a != b]
    everything = scored(rows, [*pairs, ("lyrics", "audio")])
    both = rows[(tested.data.present["lyrics"] & tested.data.present["audio"])[rows]]
    compared = len(both) and {"lyrics", "audio"} <= set(run.modalities)
    metrics = {
        "experiment": "fusion",
        "jaxmer": __version__,
        "data": base.summary | {"tested": everything.pop("tested")},
        **everything,
        "present": {name: int(tested.data.present[name][rows].sum()) for name in run.modalities},
        "with_words": scored(both, [("lyrics", "audio")]) if compared else None,
        "weights": weights,
        "stages": {
            stage: run.workdir.best(stage, step).summary()
            for stage, (_, fold) in run.stages.items()
            if fold in folds
        },
    }
    predictions = {name: base.predictions(rows, values[rows]) for name, values in found.items()}
    prediction_files.write(out / "predictions.csv", predictions, labels, base.summary)
    storage.write_json(out / "metrics.json", metrics)
    with storage.replacing(out / "report.html") as file:
        file.write(fusion_report.page(metrics, run.config))
    logger.info("Report: %s", out / "report.html")
    return metrics
