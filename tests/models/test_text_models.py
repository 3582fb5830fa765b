"""The text models, their batches and their trainer."""

import dataclasses
import itertools

import jax
import numpy as np
import optax
import pandas as pd
import pytest
from ml_collections import ConfigDict

from jaxmer import storage
from jaxmer.errors import JaxmerError
from jaxmer.features import batches, subwords
from jaxmer.inference import text_models
from jaxmer.metrics.predictions import Target
from jaxmer.models import elmo, registry, rnn
from jaxmer.models.cpu import lstm
from jaxmer.training import loop, objectives, optimisers, supervised
from jaxmer.training.checkpoints import Checkpoints
from jaxmer.zoo import elmo_models, subword_models

TEXTS = ["lamps along", "every boat", "carry me home", "the long way", "gone to sleep", ""]
LABELS = np.array([0, 1, 2, 0, 1, 2])
LEXICON = subwords.Lexicon.covering(sorted(set(" ".join([*TEXTS, "unused"]).split())), 500)
CLASSES = objectives.Classes(Target("classes", "abc"))
SLOW = pytest.mark.slow


@pytest.fixture(scope="module")
def setup(tmp_path_factory, tiny_bert):
    folder = tmp_path_factory.mktemp("assets")
    storage.write_json(folder / subword_models.LEXICON, dataclasses.asdict(LEXICON))
    shape = elmo.BilmOptions(filters=((1, 8), (3, 8)), cell=16, projection=8, layers=1)
    storage.write_json(folder / elmo_models.OPTIONS, dataclasses.asdict(shape))

    def make(dropout=0.0):
        options = ConfigDict({"hidden": 16, "dropout": dropout, "encoder_dtype": "float32"})
        return registry.Setup("abc", options, folder, encoder=str(tiny_bert))

    return make


def make_trainer(name, setup, optimiser, *, batch_size=6, **options):
    spec = registry.get(name, "text")
    model, inputs = spec.module(setup), spec.inputs(setup, TEXTS)
    data = batches.Batches(inputs, np.arange(6), batch_size, buckets=1)
    first = spec.first_weights(setup)
    if spec.pretraining in ("subwords", "lyrics2vec"):
        first = {"table": np.random.default_rng(0).normal(size=(len(LEXICON), 16)).astype("f")}
    usual = {"measure": CLASSES.measure(LABELS), "validate_every": 150, "patience": 1}
    trainer = supervised.Trainer(
        model=model,
        start=lambda key: supervised.initialise(model, key, data[0], first),
        loss=CLASSES.loss(LABELS),
        train=data,
        validation=data,
        optimiser=optimiser,
        seed=0,
        **usual | options,
    )
    return trainer, inputs


def untrained(name, setup):
    variables = make_trainer(name, setup, optax.sgd(1))[0].init()["best"]
    return text_models.TrainedTextModel(registry.get(name, "text"), setup, CLASSES, variables)


@pytest.mark.parametrize(
    "name",
    [
        *("gru", "bilstm", "average", "bert"),
        *(pytest.param(name, marks=SLOW) for name in ("bigru", "lstm", "contextual", "finetune")),
        *(pytest.param(name, marks=SLOW) for name in ("elmo_dense", "elmo_lstm")),
    ],
)
def test_each_model_overfits_a_batch_ignores_padding_and_survives_an_empty_text(setup, name):
    trainer, inputs = make_trainer(name, setup(), optimisers.build("adam", 0.02))
    state, reported = trainer.advance(trainer.init(), 0, 150)
    outputs, _ = supervised.predict(trainer.model, state["best"], trainer.validation)
    assert outputs["logits"].argmax(1).tolist() == LABELS.tolist()
    assert -reported["validation/score"] < 0.15
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state))

    infer = jax.jit(supervised.infer, static_argnums=0)
    padded = infer(trainer.model, state["best"], inputs.collate(np.arange(6), 32))
    np.testing.assert_allclose(padded["logits"], outputs["logits"], atol=1e-4)
    if name.endswith(("gru", "bilstm")):
        np.testing.assert_allclose(padded["attention"][:, :3].sum(1), [1, 1, 1, 1, 1, 0], atol=1e-6)


@pytest.mark.parametrize(
    "name", ["average", *(pytest.param(n, marks=SLOW) for n in ("bilstm", "elmo_lstm", "finetune"))]
)
def test_apply_is_pure_and_gives_what_predict_gives(setup, name):
    model = untrained(name, setup())
    inputs, expected = model.encode(TEXTS), model.logits(TEXTS)
    for apply in (model.apply, jax.vmap(model.apply, (None, 0))):
        np.testing.assert_allclose(jax.jit(apply)(model.variables, inputs), expected, atol=1e-5)
    gradient = jax.jit(jax.grad(lambda v: model.apply(v, inputs)[:, 0].sum()))(model.variables)
    np.testing.assert_allclose(gradient["params"]["head"]["Dense_0"]["bias"], [len(TEXTS), 0, 0])


def test_predict_takes_a_text_or_any_sequence_of_them_and_nothing_else(setup):
    model = untrained("average", setup())
    expected = model.predict(TEXTS[:2])
    assert model.predict(TEXTS[0]) == [pytest.approx(expected[0])]
    for form in (tuple, np.array, iter, lambda texts: pd.Series(texts, index=[9, 4])):
        assert model.predict(form(TEXTS[:2])) == expected
    assert model.predict(np.array([], str)) == []
    wrong = (None, 3, b"a", {"a": 1}, [["a"]], pd.Series(["a", None]), pd.DataFrame({"a": ["b"]}))
    for given in (*wrong, "a" * 100_001):
        with pytest.raises(JaxmerError):
            model.predict(given)


def test_an_unknown_model_is_an_error_and_ours_cannot_be_replaced():
    with pytest.raises(JaxmerError, match=r"unknown text model 'bilstn'; known: .*bilstm"):
        registry.get("bilstn", "text")
    with pytest.raises(JaxmerError, match="jaxmer has a model 'gru'"):
        registry.register_model(registry.get("gru", "text"))


@pytest.mark.parametrize("reverse", [False, True])
def test_the_fast_lstm_has_the_plain_ones_states_and_gradients(reverse):
    rng = np.random.default_rng(0)
    given = [rng.normal(size=shape).astype("f") for shape in ((5, 2, 12), (3, 12))]

    def found(states):
        squares = jax.value_and_grad(lambda *x: (states(*x, reverse) ** 2).sum(), (0, 1))
        return jax.tree.leaves(jax.jit(squares)(*given))

    for fast, plain in zip(found(lstm.lstm_states), found(rnn.lstm_states), strict=True):
        np.testing.assert_allclose(fast, plain, atol=1e-5)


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


@pytest.mark.parametrize(
    ("name", "lazy"),
    [("adam", True), ("adamw", False), pytest.param("adafactor", False, marks=SLOW)],
)
def test_the_trainer_takes_the_steps_of_a_plain_optax_loop(setup, name, lazy):
    """Every step has the same rows, so lazy updates equal dense ones. Decay moves unused rows."""
    optimiser = getattr(optax, name)(0.01)
    trainer, _ = make_trainer("average", setup(), optimiser, lazy_table=lazy)
    state, batch = trainer.init(), trainer.train[0]

    @jax.jit
    def step(variables, moments):
        gradient = jax.grad(
            lambda v: trainer.loss(supervised.infer(trainer.model, v, batch), batch)
        )
        updates, moments = optimiser.update(gradient(variables), moments, variables)
        return optax.apply_updates(variables, updates), moments

    variables, moments = state["best"], optimiser.init(state["best"])
    for _ in range(5):
        variables, moments = step(variables, moments)
    found = trainer.advance(state, 0, 5)[0]["live"]["variables"]
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), found, variables)
    moved = (np.asarray(found["table"]) != state["best"]["table"]).any(1)
    assert moved[LEXICON.rows("lamps")[0]]
    assert moved[LEXICON.rows("unused")[0]] == (name == "adamw")


def test_an_optimiser_with_no_state_for_each_row_is_refused_a_lazy_table(setup):
    with pytest.raises(JaxmerError, match="lazy_table=False"):
        make_trainer("average", setup(), optax.adafactor(0.01))[0].init()


def test_early_stopping_keeps_the_best_and_resumes_to_the_same_bits(setup, tmp_path):
    def run(folder, *stops):
        scores = iter([0.1, 0.5, 0.4, 0.5, 0.9])
        task, _ = make_trainer(
            "average",
            setup(0.3),
            optimisers.build("adam", 0.01, schedule="cosine", steps=100),
            batch_size=4,
            measure=lambda *_: {"score": next(scores)},
            validate_every=4,
            patience=2,
        )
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
