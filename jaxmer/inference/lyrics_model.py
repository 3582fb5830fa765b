"""The lyrics model that ships, in its three sizes.

A text is cut into passages without its repeats. Encoders give each passage a vector, and linear
heads turn the mean of those into emotions, neutral, quadrants, valence and arousal.

    model = lyrics_model.load("small")
    model.predict(["I cry myself to sleep", "I'm not afraid any more"]).valence
"""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxmer import storage
from jaxmer.backend import full_precision
from jaxmer.datasets import tokens
from jaxmer.errors import FileError, JaxmerError
from jaxmer.features import batches, weight_files
from jaxmer.features.encoders import BUILT_IN, TextEncoder
from jaxmer.inference import exports
from jaxmer.inference.moods import FOREIGN_LINE, Mood, Rows
from jaxmer.log import logger
from jaxmer.models import bert, lyrics_heads
from jaxmer.models.lyrics_heads import Array, Scores
from jaxmer.music.emotions import DIMENSIONS, EMOTIONS, QUADRANTS
from jaxmer.music.songs import Song
from jaxmer.readers import arguments

SIZES = {name: name for name in ("small", "large", "open")}
"""The sizes that ship, each with its folder in `exports.SHIPPED`."""

MAX_TOKENS = 128
"""The most tokens that are read of a passage. One in English has about 60."""

TRUNK = Path("open") / "trunk"
"""Where the int8 trunk lies, from the folder that holds the three sizes."""

_AT_ONCE = 2_048  # Texts. Memory does not grow with their number.
_OTHER_LANGUAGE = "the lyrics are not in English; --model=large reads other languages"


class TokenBatch(NamedTuple):
    """Texts as `LyricsModel.apply` takes them. The first axis of every array is the texts.

    Attributes:
        pieces: For each encoder, the token ids, as `[texts, passages, length]`.
        masks: For each encoder, which of those are not padding.
        song: From 0 for a text as short as a line to 1 for one as long as a song.
        english: Whether the text is English.
    """

    pieces: tuple[Array, ...]
    masks: tuple[Array, ...]
    song: Array
    english: Array


@dataclasses.dataclass(frozen=True)
class Text:
    """A text as the model reads it. One without words has no passages."""

    passages: tuple[str, ...]
    english: bool

    @classmethod
    def of(cls, text: str) -> "Text":
        passages = tuple(tokens.passages(text))
        return cls(passages, tokens.in_english(" ".join(passages)))

    @functools.cached_property
    def song(self) -> float:
        return float(lyrics_heads.songness(sum(map(tokens.length, self.passages))))


def features(
    encoders: Sequence[TextEncoder], texts: Sequence[Text], *, cache: bool = False
) -> np.ndarray:
    """Returns `[texts, width]`: each encoder's mean over a text's passages, concatenated."""
    passages = [text.passages for text in texts]
    return np.hstack([encoder.encode_passages(passages, cache=cache) for encoder in encoders])


class LyricsModel:
    """Scores lyrics, or any other text. `load` makes one.

    Args:
        encoders: The text encoders, whose features are concatenated.
        weights: `english` is the head on all the encoders. `multilingual`, in a model that reads
            other languages, is the head on the first alone. `embedding` projects its features.
        research_only: Whether it learned from data that is licensed for research alone.
    """

    def __init__(
        self, encoders: Sequence[TextEncoder], weights: Mapping[str, Any], research_only: bool
    ) -> None:
        self.encoders, self.research_only = encoders, research_only
        self.weights = jax.tree.map(lambda array: np.asarray(array, np.float32), dict(weights))

    @property
    def languages(self) -> list[str] | None:
        """The ISO 639-1 codes of what it reads, or None for any that its encoder knows."""
        return None if "multilingual" in self.weights else ["en"]

    def predict(self, texts: str | Iterable[str]) -> Rows:
        """Scores lines, paragraphs or whole lyrics.

        Args:
            texts: One string, or a list, array or pandas Series of them.

        Returns:
            For each text, its valence and arousal, and the probability of each quadrant, of each
            emotion and of `neutral`. A text with no words, or in a language that the model does not
            read, gets NaN. The list also has the arrays `emotions`, `quadrants` and `embedding`.

        Raises:
            JaxmerError: Something given is not a string.
        """
        read = [Text.of(text) for text in arguments.texts(texts)]
        if unread := sum(bool(text.passages) and not self._reads(text) for text in read):
            logger.warning(
                "%s of %s texts are not in English, and get NaN. The large model reads them.",
                unread,
                len(read),
            )
        found = self.score_texts(read)
        columns = found.valence, found.arousal, found.quadrants, found.emotions, found.neutral
        names = *DIMENSIONS, *QUADRANTS, *EMOTIONS, "neutral"
        return Rows.of(names, np.column_stack(columns), **found._asdict())

    def score(self, songs: Sequence[Song], *, cache: bool = False) -> list[Mood]:
        """Returns a mood for each song. A song is scored from its words, not from its lines.

        With `cache`, the encoders' features go through the feature cache.
        """
        texts = list(map(self._song_and_lines, songs))
        found = self.score_texts([text for song in texts for text in song], cache=cache)
        edges = itertools.pairwise(np.cumsum([0, *map(len, texts)]))
        moods = []
        for (whole, *lines), (start, end) in zip(texts, edges, strict=True):
            rows = Scores(*(array[start:end] for array in found))
            values = np.stack([rows.valence, rows.arousal], axis=1)
            scores = rows.emotions, rows.neutral, rows.quadrants, values, rows.embedding
            foreign = (n for n, x in enumerate(lines, 1) if x.passages and not self._reads(x))
            songness = np.array([text.song for text in (whole, *lines)])
            mood = Mood(*scores, songness=songness, unscored=dict.fromkeys(foreign, FOREIGN_LINE))
            reason = _OTHER_LANGUAGE if whole.passages else ""
            moods.append(mood if self._reads(whole) else Mood(reason=reason))
        return moods

    def _song_and_lines(self, song: Song) -> list[Text]:
        """A line is too short to be sure of its language, so it is given the song's if it can."""
        whole = Text.of("\n".join(line.text for line in song.written or song.lines))
        if not self._reads(whole):
            return [whole]
        return [whole] + [
            Text(tuple(tokens.passages(line)), whole.english and tokens.may_be_english(line))
            for line in (each.text for each in song.lines)
        ]

    def _reads(self, text: Text) -> bool:
        return bool(text.passages) and (text.english or self.languages is None)

    def score_texts(self, texts: Sequence[Text], *, cache: bool = False) -> Scores:
        """As `predict`, as arrays. An encoder is loaded only when a text needs it."""
        embedding = self.weights["embedding"]
        shapes = (5,), (), (4,), (), (), embedding["centre"].shape[1:]
        found = Scores(*(np.full((len(texts), *shape), np.nan, np.float32) for shape in shapes))
        for english, head, encoders in (
            (True, "english", self.encoders),
            (False, "multilingual", self.encoders[:1]),
        ):
            chosen = [at for at, t in enumerate(texts) if self._reads(t) and t.english == english]
            for start in range(0, len(chosen), _AT_ONCE):
                rows = chosen[start : start + _AT_ONCE]
                vectors = features(encoders, [texts[at] for at in rows], cache=cache)
                # In single precision, BLAS rounds a row by its place, and equal texts would differ.
                vectors = vectors.astype(np.float64)
                song = np.array([texts[at].song for at in rows], np.float32)
                logits = lyrics_heads.logits(self.weights[head], vectors, song)
                scores = _scores(embedding, logits, vectors, song)
                for array, part in zip(found, scores, strict=True):
                    array[rows] = part
        return found

    @functools.cached_property
    def variables(self) -> dict[str, Any]:
        """All the weights, the encoders' included, as a tree of arrays for `apply`."""
        return {
            "encoders": [each.weights for each in self.encoders],
            **jax.device_put(self.weights),
        }

    def encode(self, texts: str | Iterable[str]) -> TokenBatch:
        """Tokenises texts for `apply`. They are padded to the longest.

        Raises:
            JaxmerError: One is no string, has no words, or is in a language that is not read.
        """
        read = [Text.of(text) for text in arguments.texts(texts)]
        if not read:
            raise JaxmerError("there are no texts to encode")
        for number, text in enumerate(read):
            if not self._reads(text):
                fault = _OTHER_LANGUAGE if text.passages else "it has no words"
                raise JaxmerError(f"cannot encode text {number}: {fault}")
        pieces, masks = zip(*(_padded(encoder, read) for encoder in self.encoders), strict=True)
        song = np.array([text.song for text in read], np.float32)
        return TokenBatch(pieces, masks, song, np.array([text.english for text in read]))

    @full_precision()
    def apply(self, variables: Mapping[str, Any], inputs: TokenBatch) -> Scores:
        """The model as a pure function, which `jax.jit`, `jax.grad` and `jax.vmap` take.

        `apply(model.variables, model.encode(texts))` gives the arrays of `predict(texts)`.

        Args:
            variables: A tree like `variables`.
            inputs: From `encode`. Its arrays may have other leading axes than the texts, or none.
        """
        parts = zip(self.encoders, variables["encoders"], inputs.pieces, inputs.masks, strict=True)
        each = [_mean_features(*part) for part in parts]
        vectors, song = jnp.concatenate(each, axis=-1), jnp.asarray(inputs.song)
        logits = lyrics_heads.logits(variables["english"], vectors, song)
        if "multilingual" in variables:
            other = lyrics_heads.logits(variables["multilingual"], each[0], song)
            logits = jnp.where(inputs.english[..., None], logits, other)
        return _scores(variables["embedding"], logits, vectors, song)


def _scores(projection: Mapping[str, Array], logits: Array, vectors: Array, song: Array) -> Scores:
    scores = lyrics_heads.interpret(logits)
    first = vectors[..., : len(projection["kernel"])]
    return scores._replace(embedding=lyrics_heads.embed(projection, scores, first, song))


def _padded(encoder: TextEncoder, texts: Sequence[Text]) -> tuple[np.ndarray, np.ndarray]:
    passages = [passage for text in texts for passage in text.passages]
    windows = encoder.tokenize(passages)
    counts = [len(text.passages) for text in texts]
    pieces, mask = (
        batches.pad(np.split(array, np.cumsum(counts)[:-1]), max(counts))[0]
        for array in batches.pad(windows, max(map(len, windows)))
    )
    return pieces, mask


def _mean_features(
    encoder: TextEncoder, weights: Mapping[str, Any], pieces: Array, mask: Array
) -> Array:
    """Averages over each passage's tokens, and then over each text's passages."""
    length = pieces.shape[-1]
    batch = {"pieces": pieces.reshape(-1, length), "mask": mask.reshape(-1, length)}
    states = bert.hidden_states(encoder.options, weights, batch)
    vectors = jnp.concatenate([states[number - 1] for number in encoder.layer_numbers], axis=-1)
    shares = mask / jnp.maximum(mask.sum(-1, keepdims=True), 1)
    shares = shares / shares.sum((-2, -1), keepdims=True)
    return jnp.einsum("...pl,...plf->...f", shares, vectors.reshape(*mask.shape, -1))


def load(size_or_folder: str | Path = "small", dtype: str = "float32") -> LyricsModel:
    """Reads a lyrics model.

    Args:
        size_or_folder: One of `SIZES`, or the folder of such an export. `large` downloads its
            encoders from the Hugging Face Hub when it first scores a text.
        dtype: Of those encoders' matrix products. The int8 trunk's are always float32.

    Raises:
        JaxmerError: There is no such model, or its files are damaged.
    """
    folder = exports.find(size_or_folder, SIZES)
    record, weights = exports.read(folder, "lyrics"), exports.read_weights(folder)
    with exports.reading(folder):
        encoders = [
            TextEncoder(
                _trunk(folder, each["trunk"]) if each["name"] == BUILT_IN else each["name"],
                each["layers"],
                weights.pop(_adapters_key(number), {}),
                MAX_TOKENS,
                "float32" if each["name"] == BUILT_IN else dtype,
            )
            for number, each in enumerate(record["encoders"])
        ]
        return LyricsModel(encoders, weights, record["research_only"])


def _adapters_key(number: int) -> str:
    return f"adapters_{number}" if number else "adapters"


def _is_trunk(folder: storage.Place, fingerprint: str) -> bool:
    file = folder / exports.WEIGHTS
    return file.is_file() and storage.file_digest(file) == fingerprint


def _trunk(folder: Path, fingerprint: str) -> str:
    """The export's own int8 trunk, or that of `open` beside it, or else the one that ships."""
    for trunk in (folder / TRUNK.name, folder.parent / TRUNK, exports.SHIPPED / TRUNK):
        if _is_trunk(trunk, fingerprint):
            return str(trunk)
    detail = "keep the folder `open` that was built with it beside it"
    raise FileError(folder, "the encoder that this model was trained on is missing", detail)


def quantised_adapters(adapters: bert.Params) -> dict[str, Any]:
    """Returns LoRA matrices for `write_weights`: in int8, with a scale for each rank."""
    return {
        layer: {
            name: weight_files.quantise("a", each["a"], 0)
            | weight_files.quantise("b", each["b"], 1)
            for name, each in dense.items()
        }
        for layer, dense in adapters.items()
    }


def save(model: LyricsModel, folder: storage.Place, card: str, **about: Any) -> None:
    """Writes an export that `load` reads, with its heads in float16 and its adapters in int8.

    An int8 trunk is copied into it, unless the export `open` beside it has the same one.
    `about` is what else its model.json is to hold.
    """
    weights, described = jax.tree.map(np.float16, model.weights), []
    for number, encoder in enumerate(model.encoders):
        described.append({"name": encoder.name, "layers": encoder.layer_numbers})
        weights[_adapters_key(number)] = quantised_adapters(encoder.adapters)
        if encoder.is_int8:
            described[-1] |= {"name": BUILT_IN, "trunk": encoder.fingerprint}
            shared = _is_trunk(folder.parent / TRUNK.as_posix(), encoder.fingerprint)
            for file in () if shared else encoder.files:
                storage.write_bytes(folder / TRUNK.name / file.name, file.read_bytes())
    exports.write_weights(folder, weights)
    about |= {"research_only": model.research_only, "languages": model.languages}
    about["width"] = model.weights["embedding"]["centre"].shape[1]
    exports.finish(folder, {"model": "lyrics", **about, "encoders": described}, card)
