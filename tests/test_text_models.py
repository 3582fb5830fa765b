"""The text models, their batches and their trainer."""

import dataclasses
import itertools

import jax
import numpy as np
import optax
import pytest

from jaxmer import storage
from jaxmer.features import batches, subwords
from jaxmer.inference import text_models
from jaxmer.models import elmo, rnn
from jaxmer.training import loop, supervised
from jaxmer.training.checkpoints import Checkpoints

TEXTS = ["lamps along", "every boat", "carry me home", "the long way", "gone to sleep", ""]
LABELS = np.array([0, 1, 2, 0, 1, 2])
LEXICON = subwords.Lexicon.covering(sorted(set(" ".join([*TEXTS, "unused"]).split())), 500)


@pytest.fixture(scope="module")
def blueprint(tmp_path_factory, tiny_bert):
    folder = tmp_path_factory.mktemp("assets")
    storage.write_json(folder / text_models.LEXICON, dataclasses.asdict(LEXICON))
    options = elmo.Options(filters=((1, 8), (3, 8)), cell=16, projection=8, layers=1)
    storage.write_json(folder / text_models.ELMO_OPTIONS, dataclasses.asdict(options))
    return lambda name, dropout=0.0: text_models.Blueprint(
        name, folder, "abc", 16, dropout, str(tiny_bert)
    )


def cross_entropy(outputs, batch):
    labels = jax.numpy.asarray(LABELS)[batch["examples"]]
    return optax.softmax_cross_entropy_with_integer_labels(outputs["logits"], labels).mean(
        where=batch["real"]
    )


def make_task(blueprint, settings, *, batch_size=6, scores=None):
    model, inputs = blueprint.module(), blueprint.inputs(TEXTS, cache=False)
    data = batches.Batches(inputs, np.arange(6), batch_size, buckets=1)
    rows = {"finetune": 60}.get(
        blueprint.name, len(LEXICON) * (blueprint.name in text_models.SUBWORD_MODELS)
    )
    table = np.random.default_rng(0).normal(size=(rows, 16)).astype(np.float32) if rows else None

    def measure(outputs, examples):
        loss = optax.softmax_cross_entropy_with_integer_labels(outputs["logits"], LABELS[examples])
        return {"score": next(scores) if scores else -float(loss.mean())}

    def start(key):
        return supervised.initialise(model, key, data[0], table)

    task = supervised.SupervisedTask(
        model, start, supervised.Objective(cross_entropy, measure), data, data, settings, seed=0
    )
    return task, model, inputs, data


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(
            name, marks=[pytest.mark.slow] * (name.startswith("elmo") or name == "finetune")
        )
        for name in text_models.MODELS
        if name != "no_lyrics_step"
    ],
)
def test_each_model_overfits_a_batch_ignores_padding_and_survives_an_empty_text(blueprint, name):
    task, model, inputs, data = make_task(blueprint(name), supervised.Settings(0.02, 150, 1))
    state, reported = task.advance(task.init(), 0, 150)
    outputs, _ = supervised.predict(model, state["best"], data)
    assert outputs["logits"].argmax(1).tolist() == LABELS.tolist()
    assert -reported["validation/score"] < 0.15
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state))

    padded = supervised.infer(
        model, jax.device_put(state["best"]), inputs.collate(np.arange(6), 32)
    )
    np.testing.assert_allclose(padded["logits"], outputs["logits"], atol=1e-4)
    if name in text_models.RNNS:
        np.testing.assert_allclose(padded["attention"][:, :3].sum(1), [1, 1, 1, 1, 1, 0], atol=1e-6)


@pytest.mark.parametrize("cell", ["gru", "lstm"])
def test_the_attentive_rnn_matches_pytorch(cell):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    theirs = getattr(torch.nn, cell.upper())(5, 7, bidirectional=True)
    weights = {name: value.detach().numpy() for name, value in theirs.named_parameters()}
    query = np.linspace(-2, 2, 14, dtype=np.float32)
    params = {"attention": {"kernel": query[:, None]}}
    for direction, suffix in (("forward", "l0"), ("backward", "l0_reverse")):
        own, bias = {"kernel": weights[f"weight_hh_{suffix}"].T}, weights[f"bias_ih_{suffix}"]
        if cell == "gru":
            own["bias"] = weights[f"bias_hh_{suffix}"]
        else:
            bias = bias + weights[f"bias_hh_{suffix}"]
        params[direction] = own | {
            "input": {"kernel": weights[f"weight_ih_{suffix}"].T, "bias": bias}
        }
    x = np.random.default_rng(0).normal(size=(2, 6, 5)).astype(np.float32)
    lengths = np.array([6, 3])
    found, _ = jax.jit(rnn.AttentiveRnn(cell, True, 7).apply)(
        {"params": params}, x, np.arange(6) < lengths[:, None]
    )
    for ours, sequence, length in zip(found, x, lengths, strict=True):
        states = theirs(torch.tensor(sequence[:length]))[0].detach()
        expected = torch.softmax(torch.tanh(states) @ torch.tensor(query), 0) @ states
        np.testing.assert_allclose(ours, expected, atol=1e-5)


def test_updates_by_rows_equal_dense_adam_when_every_step_has_the_same_rows(blueprint):
    task, model, _, data = make_task(blueprint("average"), supervised.Settings(0.01, 100, 1))
    state = task.init()
    variables, optimiser = (
        state["best"],
        optax.chain(optax.clip_by_global_norm(5.0), optax.adam(0.01)),
    )
    moments = optimiser.init(variables)
    for _ in range(5):
        gradient = jax.grad(lambda v: cross_entropy(supervised.infer(model, v, data[0]), data[0]))(
            variables
        )
        updates, moments = optimiser.update(gradient, moments)
        variables = optax.apply_updates(variables, updates)
    found = task.advance(state, 0, 5)[0]["live"]["variables"]
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), found, variables)
    moved = (np.asarray(found["table"]) != state["best"]["table"]).any(1)
    assert (moved[LEXICON.rows("lamps")[0]], moved[LEXICON.rows("unused")[0]]) == (True, False)


def test_early_stopping_keeps_the_best_and_resumes_to_the_same_bits(blueprint, tmp_path):
    def run(folder, *stops):
        scores = iter([0.1, 0.5, 0.4, 0.5, 0.9])
        task = make_task(
            blueprint("average", 0.3),
            supervised.Settings(0.01, 4, patience=2),
            batch_size=4,
            scores=scores,
        )[0]
        for steps in stops:
            loop.train(
                task,
                loop.Schedule(steps, 4),
                name="",
                checkpoints=tmp_path / folder,
                events=tmp_path,
            )
        return Checkpoints(tmp_path / folder).restore()

    step, unbroken, _ = run("a", 100)
    assert (step, unbroken["progress"]["best_step"]) == (16, 8)
    resumed = run("b", 8, 11, 100, 200)
    assert resumed[0] == 16
    jax.tree.map(np.testing.assert_array_equal, resumed[1], unbroken)
    jax.tree.map(
        np.testing.assert_array_equal,
        Checkpoints(tmp_path / "b").restore(8)[1]["live"]["variables"],
        unbroken["best"],
    )


def test_buckets_pad_least():
    lengths = np.random.default_rng(0).integers(1, 14, 60)

    def cost(limits):
        counts = np.bincount(np.searchsorted(limits, lengths), minlength=len(limits))
        return np.ceil(counts / 4) @ limits

    options = (
        [*lower, lengths.max()] for lower in itertools.combinations(range(1, lengths.max()), 2)
    )
    assert cost(batches.choose_lengths(lengths, 3, 4)) == min(map(cost, options))


def test_batches_hold_each_example_once_in_few_shapes():
    rng = np.random.default_rng(0)
    texts = [list(rng.choice(LEXICON.words, size)) for size in rng.integers(0, 40, 203)]
    data = list(
        batches.Batches(subwords.SubwordInputs(LEXICON, texts), np.arange(3, 203), 8, buckets=3)
    )
    assert len({tuple(array.shape for array in batch.values()) for batch in data}) == 3
    assert sorted(np.concatenate([batch["examples"][batch["real"]] for batch in data])) == list(
        range(3, 203)
    )
    assert sum(batch["mask"].sum() for batch in data) == sum(map(len, texts[3:]))
