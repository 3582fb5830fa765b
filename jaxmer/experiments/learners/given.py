"""The learners of features that were made elsewhere: a linear probe of each of `data.features`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from jaxmer import storage
from jaxmer.datasets.dataset import INPUTS, Dataset
from jaxmer.errors import JaxmerError
from jaxmer.experiments import audio_forms
from jaxmer.experiments.learners.base import Context
from jaxmer.experiments.learners.baselines import LinearProbe
from jaxmer.inference import exports
from jaxmer.models import registry
from jaxmer.reports import cards
from jaxmer.reports import supervised as report
from jaxmer.reports.results import Results

_OTHER_ROWS = (
    *(*INPUTS, *audio_forms.FORMS, "majority", "mean", "tfidf", "ensemble", "kernel", "affect"),
    *("mfcc", "mfcc_vocals", "mfcc_clean", "kernel_vocals", "kernel_clean", "lyrics2vec", "bilm"),
)


def probes(context: Context) -> list["GivenProbe"]:
    """A probe of each input, which is tested against the baselines and the probes before it."""
    if not context.config.data.get("features"):
        raise JaxmerError("the learner features needs --config.data.features")
    inputs = list(context.whole.feature_files) if context.whole else ["features"]
    found = [GivenProbe(context, inputs, name) for name in inputs]
    for number, probe in enumerate(found):
        rivals = [each.name for each in (*context.learners, *found[:number])]
        probe.against, probe.highlights = rivals, [each.name for each in found[:number]]
    return found


class GivenProbe(LinearProbe):
    """A linear probe of the features from a file or a function. The workdir keeps them."""

    features_file = "given"

    def __init__(self, context: Context, inputs: Sequence[str], name: str) -> None:
        super().__init__(context)
        self._inputs, self._input, self.method = inputs, name, report.say("given")
        is_taken = name in (*_OTHER_ROWS, *registry.names("text"))
        self.name, self.title = f"{name}_features" if is_taken else name, f"Linear probe of {name}"

    def present(self, dataset: Dataset) -> np.ndarray:
        features = super().features(dataset)
        return ~np.isnan(features.reshape(len(features), -1)[:, 0])

    def features(self, dataset: Dataset) -> np.ndarray:
        """Where another head has frames and this one has none, it takes their mean."""
        found = super().features(dataset)
        return found.mean(1) if found.ndim == 3 and not dataset.frame_seconds else found

    def encode(self, dataset: Dataset) -> np.ndarray:
        """Other data's inputs go by their names, or if those differ, by their order."""
        if dataset is self.context.whole:
            return dataset.features[self._input]
        names = self._inputs if set(self._inputs) == set(dataset.features) else dataset.features
        others = dict(zip(self._inputs, map(dataset.features.__getitem__, names), strict=False))
        width = self.features(self.dataset).shape[-1]
        if len(names) != len(self._inputs) or others[self._input].shape[-1] != width:
            raise JaxmerError(
                f"--config.data.features must give the run's inputs, {', '.join(self._inputs)}, "
                f"of which {self._input} is {width:,} wide"
            )
        return others[self._input]

    @property
    def warnings(self) -> list[str]:
        """For any row that takes these features: the files that differ from those the run read."""
        return [
            report.say("changed_features", name)
            for name, digest in self.context.whole.feature_files[self._input].items()
            if os.path.isfile(name) and storage.file_digest(Path(name)) != digest
        ]

    def describe(self, results: Results, tested: Dataset, scored: Sequence[int]) -> Results:
        rows = results.boards[0].rows
        sections = [*report.details(tested, rows[self.name])]
        return results.extended(findings=self.warnings, sections=sections)

    def precedence(self, fold: int) -> float:
        """Below every model that `predict` can run, and else by its loss."""
        return self.best(fold).best_score - 1e6

    def export(self, fold: int, out: storage.Place, results: cards.Scorer) -> None:
        """Writes the dense layer, with ratings on their own scale. `predict` cannot run it."""
        probe = self.weights(fold)
        layer = self.objective(fold).exported_layer(probe.kernel, probe.bias)
        kernel, bias = (np.ascontiguousarray(array, np.float32) for array in layer)
        weights = safetensors.numpy.save({"kernel": kernel, "bias": bias})
        storage.write_bytes(out / exports.WEIGHTS, weights)
        about = {"model": "probe", "features": self._input, "target": vars(self.dataset.target)}
        shown: dict[str, Any] = {"width": len(kernel), "weights": exports.WEIGHTS, **about}
        card = cards.render("probe.md", results, self.dataset.summary, title=self.title, **shown)
        exports.finish(out, self.context.about | about, card)
