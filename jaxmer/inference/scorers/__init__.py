"""Scores songs with the export of a training job. Each kind reads what it can, line by line."""

from pathlib import Path
from typing import Any

from jaxmer import storage
from jaxmer.errors import FileError
from jaxmer.inference import audio_models, exports, text_models, vectors
from jaxmer.inference.scorers.audio import AudioScorer
from jaxmer.inference.scorers.fusion import ChordScorer, PooledScorer
from jaxmer.inference.scorers.scores import Scorer
from jaxmer.inference.scorers.text import TextScorer, VectorScorer
from jaxmer.models.word_counts import WordCounts


def load(folder: Path) -> Scorer:
    """Reads an export of any job that predicts emotion."""
    record = exports.read(folder)
    try:
        match record.get("model"):
            case "text":
                options: dict[str, Any] = {
                    key: record[key] for key in ("segment_words", "calibration") if key in record
                }
                if record.get("counts"):
                    options["counts"] = WordCounts(**storage.read_json(folder / "counts.json"))
                return TextScorer(text_models.load(folder), **options)
            case "audio":
                return AudioScorer(audio_models.load(folder))
            case "vectors" if "classifier" in record:
                classifier = dict(record["classifier"])
                return VectorScorer(vectors.load(folder, classifier.pop("space")), **classifier)
            case "fusion":
                members: dict[str, Scorer] = {
                    name: ChordScorer(**record[name]) if name == "chords" else load(folder / name)
                    for name in record["members"]
                }
                return PooledScorer(members, record["weights"], record.get("mean", ()))
            case "vectors":
                detail = "export a run that had labels, with this release"
                raise FileError(folder, "vectors with no classifier", detail)
    except (KeyError, TypeError) as error:
        raise FileError(folder / "model.json", "damaged") from error
    raise FileError(folder, "not a model of emotion", "a separator is for `jaxmer separate`")
