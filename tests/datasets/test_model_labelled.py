"""The corpora that a language model labelled."""

import numpy as np
import pytest
from sklearn import metrics

import jaxmer
from jaxmer.datasets import corpora, loader
from jaxmer.datasets.corpora import model_labelled
from jaxmer.readers.artists import artist_key


def test_a_label_belongs_to_the_words_however_they_are_written():
    key = model_labelled.key("The kettle's cold,\nyour chair is bare")
    assert key == model_labelled.key("the kettle’s cold your CHAIR is bare!\r\n")
    assert key != model_labelled.key("The kettle's warm, your chair is bare")


def test_no_held_out_line_is_a_training_sentence():
    songs = [*corpora.read("generated_sentences"), *corpora.read("written_lines")]
    learned = {song.lines[0].text.lower() for song in songs if song.split == "train"}
    held_out = {song.lines[0].text.lower() for song in songs if song.split != "train"}
    assert len(learned) > 14_000
    assert held_out
    assert not learned & held_out


@pytest.mark.slow
def test_model_labels_find_their_lyrics_and_stay_out_of_the_tests(corpus):
    data = jaxmer.load_config("configs/shipped/small.py").data
    data.corpus = "moody4q,nju_musicmood,edmonds,labelled_songs,labelled_lines"
    data.train_corpora = data.train_corpora.removeprefix("xed,")
    for name in (*model_labelled.SOURCES, "edmonds", "greer", "mirex_like"):
        corpus(name)
    dataset = loader.load(data, ["lyrics"])
    names, parts, texts = dataset.column("corpus"), dataset.folds[0], dataset.column("text")
    by_model = np.char.startswith(names, "labelled")
    assert by_model.sum() > 0.95 * 9_333
    assert "test" not in parts[by_model]
    assert (parts[by_model] == "train").mean() == pytest.approx(0.7, abs=0.05)  # The split's share.
    for column in (
        dataset.column("group"),
        np.array(list(map(artist_key, dataset.column("artist")))),
    ):
        assert not set(column[parts == "train"]) & set(
            column[np.isin(parts, ("validation", "test"))]
        ) - {""}

    # The labels were given blind, so agreeing with the corpus shows that each is on its own song.
    positive = dataset.heads["labelled_songs+labelled_lines"]
    chances = dict(
        zip(
            texts[by_model], positive[1][by_model, positive[0].names.index("positive")], strict=True
        )
    )
    quadrants, labels = dataset.heads["moody4q+nju_musicmood"]
    rows = [row for row in np.flatnonzero(names == "moody4q") if texts[row] in chances]
    pleasant = [quadrants.names[labels[row]] in ("happy", "relaxed") for row in rows]
    assert metrics.roc_auc_score(pleasant, [chances[texts[row]] for row in rows]) > 0.8
