"""The parts of the affect model's training, each against a known answer."""

import numpy as np

from jaxmer.models import lyrics_heads
from jaxmer.training import affect


def test_whitening_unfolds_and_drops_what_has_no_variance():
    rng = np.random.default_rng(0)
    features = rng.standard_normal((500, 3)) @ rng.standard_normal((3, 6)) + 7
    whitening = affect.Whitening.fit(features, [4, 2], components=256)
    white, song = whitening(features), rng.random(500)
    assert white.shape == (500, 5)
    np.testing.assert_allclose(np.cov(white[:, :3].T, bias=True), np.eye(3), atol=1e-6)
    head = {"kernel": rng.standard_normal((2, 5, 10)), "bias": rng.standard_normal((2, 10))}
    np.testing.assert_allclose(
        lyrics_heads.logits(whitening.unfold(head), features, song),
        lyrics_heads.logits(head, white, song),
        atol=1e-6,
    )


def test_calibration_finds_a_known_scale_and_shift_for_lines_alone():
    truth = np.random.default_rng(0).standard_normal((2_000, 10), np.float32)
    known = affect.labels(affect.distillation_targets(truth), np.zeros(len(truth), np.float32))
    head = {"kernel": np.stack([np.eye(10) / 1.5] * 2), "bias": np.full((2, 10), -0.2)}
    found = affect.calibrated(head, truth, known, np.ones(len(truth), bool), agreement=0)
    np.testing.assert_allclose(found["kernel"][0], np.eye(10), atol=0.06)
    np.testing.assert_allclose(found["bias"][0, :6], 0, atol=0.06)
    np.testing.assert_array_equal(found["kernel"][1], head["kernel"][1])


def test_packed_rows_keep_each_text_s_tokens_with_its_label():
    rng = np.random.default_rng(0)
    texts = [[np.full(rng.integers(2, 65), n) for _ in range(1 + n % 4)] for n in range(40)]
    known = affect.labels(np.arange(40.0)[:, None] * np.ones(12), np.zeros(40))
    order = rng.integers(40, size=300)
    rows, seen = affect.packed_rows(texts, known, order), []
    for row, slot in zip(*np.nonzero(rows["weights"][..., 0]), strict=True):
        seen.append(number := int(rows["targets"][row, slot, 0]))
        own = rows["slot"][row] == slot
        assert rows["pieces"][row, own].tolist() == np.concatenate(texts[number]).tolist()
        assert rows["positions"][row, own].tolist() == [
            i for p in texts[number] for i in range(len(p))
        ]
        assert rows["weights"][row, slot, 0] == len(texts[number])
    assert sorted(seen) == sorted(order)
