"""The forward algorithm and its samples, against every labelling of a few frames and a dense HMM."""

import collections
import itertools
import re

import numpy as np
import pytest
from scipy.special import logsumexp

from jaxmer.models import ctc

HOLD, REST = 0.3, 1.0


def labellings(lines, frames):
    """The cost of each string of columns that spells the lines, found with a regular expression."""
    spelled = "".join("(0*)".join(map(str, line)) + "(1+)" for line in lines)
    for labels in itertools.product(range(4), repeat=frames):
        if match := re.fullmatch(f"1*{spelled}", "".join(map(str, labels))):
            *runs, last = match.groups()
            costs = [HOLD * len(run) if "1" not in run else gap_cost(len(run), 1) for run in runs]
            yield labels, sum(costs) + gap_cost(len(last), 0)


def gap_cost(frames, may_stay_short):
    """A gap is short for a frame or more, and then may turn long. The last one must."""
    ways = [-HOLD * short - REST for short in range(1, frames)]
    return -logsumexp([-np.inf, *ways, *[-HOLD * frames] * may_stay_short])


@pytest.mark.parametrize("lines", [[[2, 3]], [[2, 2]], [[2], [2, 3]], [[3, 3], [2]]])
def test_the_likelihood_and_the_samples_are_those_of_all_labellings(lines):
    holds = np.full(sum(map(len, lines)), HOLD)
    graph = ctc.line_graph(lines, holds, rest=REST, jump=np.inf, cut=np.inf)
    allowed, costs = zip(*labellings(lines, 7), strict=True)
    scores = np.random.default_rng(0).normal(size=(7, 4)).astype(np.float32)
    totals = scores[np.arange(7), allowed].sum(1) - costs
    assert ctc.log_likelihood(scores, graph) == pytest.approx(logsumexp(totals), abs=1e-4)
    drawn = collections.Counter(map(tuple, graph.columns[ctc.sample_paths(scores, graph, 2_000)]))
    assert set(drawn) <= set(allowed)
    shares = [drawn[labels] / 2_000 for labels in allowed]
    np.testing.assert_allclose(shares, np.exp(totals - logsumexp(totals)), atol=0.035)


@pytest.mark.parametrize("frames", [1, 512, 1_100])
def test_jumps_and_cuts_across_chunks_agree_with_a_dense_hmm(frames):
    rng = np.random.default_rng(frames)
    lines = [rng.integers(2, 8, size).tolist() for size in (4, 1, 6, 3)]
    graph = ctc.line_graph(lines, rng.random(14), rest=1, jump=3, cut=2)
    is_end = np.isin(range(len(graph.columns)), [0, 8, 11, 24, 31])
    moves = np.exp(-3) * np.outer(is_end, is_end)  # [from, to]
    for step, weights in enumerate(graph.arcs):
        moves += np.diag(weights[step:], step)
    scores = rng.normal(size=(frames, 8)).astype(np.float32)
    emitted, alphas, total = np.exp(scores[:, graph.columns], dtype=float), [graph.first], 0
    for frame in emitted:
        alpha = alphas[-1] @ moves * frame
        alphas.append(alpha / alpha.sum())
        total += np.log(alpha.sum())
    total += np.log(alphas[-1] @ graph.last)
    assert ctc.log_likelihood(scores, graph) == pytest.approx(total, abs=1e-2)

    paths, beta = ctc.sample_paths(scores, graph, 2_000), graph.last
    assert moves[paths[:, :-1], paths[:, 1:]].all()
    assert frames == 1 or (np.diff(paths) < 0).any()
    for at in reversed(range(frames)):
        posterior = alphas[at + 1] * beta
        shares = np.bincount(paths[:, at], minlength=len(moves)) / len(paths)
        assert abs(shares - posterior / posterior.sum()).max() < 0.055
        beta = moves @ (beta * emitted[at]) / beta.sum()
