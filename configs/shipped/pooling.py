"""How much words, sound and chords each count in the one answer of `small` or `large`.

    jaxmer --config=configs/shipped/pooling.py:small --workdir=runs/shipped/pooling/small

It needs the runs of audio.py and chords.py, whose test predictions it pools with a lyrics model's.
No model has learned from the artists that it scores here.

It also calibrates the words of songs and of lines to the sound's scale. `small` takes about 3
minutes of one core, and `large` 11. On `mirex_like`, `small`'s words have a mean AUC of 80.1 for
the signs of valence and arousal, the sound 76.1, and their pool 84.2.
"""

from ml_collections import ConfigDict

from jaxmer import settings


def get_config(presets: str = "small") -> ConfigDict:
    config = settings.load_config(str(settings.CONFIGS / "fusion.py")).unlock()
    config.learners = "constant,sign_pool"
    config.refit = True

    config.data.corpus = "mirex_signs,greer_signs"
    config.data.target = "multi_label"
    config.data.modalities = "lyrics"
    config.data.folds = 5

    config.pool = pool = ConfigDict()
    pool.lyrics = "small"  # The lyrics model: one that ships, or an export of that kind.
    # The test predictions of a run on the same songs' audio, and of one on their chords.
    pool.audio = "runs/shipped/audio/predictions-mirex_like-values.csv"
    pool.chords = "runs/shipped/chords/predictions.csv"
    pool.songs_with_lines = 200  # The songs whose lines are scored too, to calibrate lines.
    # The words' largest share of the arousal. At this one, even other songs' words would reverse
    # the arousal of under 3% of the clearer half by sound.
    pool.words_of_arousal = 0.45
    pool.exports = exports = ConfigDict()
    exports.lyrics = "../../small"  # Where the pool's export finds that of each input.
    exports.audio = "../../audio"
    exports.chords = "../../chords"

    return settings.apply_presets(config, presets, _PRESETS)


_PRESETS = {
    size: settings.preset({"pool.lyrics": size, "pool.exports.lyrics": f"../../{size}"})
    for size in ("small", "large")
}
