"""Presets refine each other or are refused, and none is silently dropped."""

import pytest

import jaxmer


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("fusion.py:deam,mirex_like", "mirex_like and deam set data.modalities"),
        ("audio.py:paper,tuned", "paper and tuned set train.epochs to 50 and to 60"),
        ("fusion.py:tuned,pretrained", "tuned and pretrained set train.epochs"),
        ("lyrics.py:mpnet,multilingual", "multilingual and mpnet set encoder.large"),
        ("lyrics.py:moody4q,own_vectors,wikipedia", "set vectors.start"),
        ("separation.py:small,small_wave", "small and small_wave set"),
    ],
)
def test_presets_that_disagree_are_refused(name, message):
    with pytest.raises(jaxmer.JaxmerError, match=message):
        jaxmer.load_config(f"configs/{name}")


@pytest.mark.parametrize(
    ("name", "setting", "value"),
    [
        ("audio.py:mirex_like,panda4q", "data.corpus", "panda4q,mirex_like"),
        ("lyrics.py:xed,moody4q,shipped_emotions", "data.corpus", "moody4q,xed,goemotions"),
        ("lyrics.py:xed,moody4q", "data.split", "grouped"),
        ("lyrics.py:edmonds,goemotions", "data.target", "emotion"),
        ("lyrics.py:edmonds,brighter", "data.target", "multi_label"),
        ("audio.py:over_time,deam,panda4q", "data.target", "valence_arousal_over_time"),
        ("audio.py:over_time,deam", "data.target", "valence_arousal_over_time"),
        ("audio.py:ravdess_song,accompanied", "data.forms", "mixture,vocals,clean"),
        ("audio.py:panda4q,paper,pod", "train.batch_size", 256),
        ("fusion.py:mirex_like,finetune", "model.frozen", False),
        ("fusion.py:panda4q,audio_only", "data.whisper", ""),
        ("lyrics.py:moody4q,given_split", "data.split", "given"),
        ("lyrics.py:gru,bert", "models", "gru,bert"),
        ("joint.py:more_sheets,greer,fast,pod", "train.row_limit", 8),
        ("separation.py:musdb18,pod", "train.batch_size", 256),
    ],
)
def test_a_preset_refines_another(name, setting, value):
    assert jaxmer.load_config(f"configs/{name}")[setting] == value
