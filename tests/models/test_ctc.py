"""The Viterbi decoder, against every labelling of a few frames, and against a dense HMM."""

import itertools
import re

import numpy as np
import pytest

from jaxmer.models import ctc

BLANK, GAP = 0, 1


@pytest.mark.parametrize("lines", [[[2, 3]], [[2, 2]], [[2], [2, 3]], [[3, 3], [2]]])
def test_the_path_is_the_best_labelling_that_spells_the_lines(lines):
    """CTC's own definition: merge repeated labels, drop the blanks, and compare."""
    graph = ctc.line_graph(lines, BLANK, GAP, jump=np.inf, cut=np.inf, bonus=0)
    spelled = "1".join("".join(map(str, line)) for line in lines)
    allowed = []
    for labels in itertools.product(range(4), repeat=7):
        merged = "".join(str(label) for label, _ in itertools.groupby(labels))
        inner_blanks_dropped = re.sub("(?<=[23])0(?=[23])", "", merged)
        if re.fullmatch(f"1?{spelled}1", inner_blanks_dropped):
            allowed.append(labels)
    for seed in range(5):
        scores = np.random.default_rng(seed).normal(size=(7, 4)).astype(np.float32)
        totals = scores[np.arange(7), allowed].sum(1)
        states, score = ctc.viterbi(scores, graph)
        assert tuple(graph.columns[states]) == allowed[totals.argmax()]
        assert score == pytest.approx(totals.max(), abs=1e-5)


@pytest.mark.parametrize("frames", [1, 512, 1_100])
def test_jumps_and_cuts_across_chunks_score_as_in_a_dense_hmm(frames):
    rng = np.random.default_rng(frames)
    lines = [rng.integers(2, 8, size).tolist() for size in (4, 1, 6, 3)]
    graph = ctc.line_graph(lines, BLANK, GAP, jump=3, cut=2, bonus=0.4)
    is_gap = graph.columns == GAP
    moves = np.where(is_gap[:, None] & is_gap, -3.0, -np.inf)  # [from, to]
    for step, weights in enumerate(graph.arcs):
        to = np.arange(step, len(moves))
        moves[to - step, to] = np.maximum(moves[to - step, to], weights[to])
    scores = rng.normal(size=(frames, 8)).astype(np.float32)
    best = graph.first
    for frame in scores:
        best = (best[:, None] + moves).max(0) + frame[graph.columns]

    states, score = ctc.viterbi(scores, graph)
    own = scores[np.arange(frames), graph.columns[states]].sum() + graph.last[states[-1]]
    own += (graph.first + moves[:, states[0]]).max() + moves[states[:-1], states[1:]].sum()
    assert [score, own] == pytest.approx([(best + graph.last).max()] * 2, abs=1e-2)
    assert frames == 1 or (np.diff(states) < 0).any()
