"""Every job's training steps lower for a GPU and a TPU, with none of the kernels for CPUs.

The real jobs make their stages. Each step is exported in place of being run, on several devices.
"""

import functools

import jax
import numpy as np
import pytest

import jaxmer
from benchmarks import tiny_jobs
from jaxmer import zoo  # noqa: F401  (It registers the models.)
from jaxmer.experiments import runner
from jaxmer.models import registry
from jaxmer.models.cpu import conv_block, convolutions, lstm
from jaxmer.training import probes, skipgram, supervised
from jaxmer.training.workdir import Workdir

pytestmark = pytest.mark.slow
CPU_KERNELS = [
    (conv_block, "pool_channels"),
    (conv_block, "pool_one_channel"),
    (convolutions, "conv1d"),
    (lstm, "lstm_states"),
]
TEXT_MODELS = registry.names("text")


def lower(function, *args, **kwargs):
    """`export` itself refuses a host callback, and any operation that a platform lacks."""
    exported = jax.export.export(function, platforms=("cuda", "tpu"))(*args, **kwargs)
    assert "select_and_scatter" not in exported.mlir_module()  # A deterministic GPU has none.
    return exported


@pytest.fixture
def lowered_stages(tmp_path, monkeypatch):
    """Returns a function that runs a job, and lists the stages whose steps it has lowered."""
    tiny, names, compile_steps = tiny_jobs.prepare(tmp_path), [], skipgram._compile

    def lowering_steps(*key):
        def advance(replica, table, *args):
            lower(jax.jit(compile_steps(*key)), replica, table, *args)
            return table, {}

        return advance

    def lower_stage(workdir, name, task, _schedule):
        if isinstance(task, probes.ClosedForm):  # It has no step: SciPy fits it.
            return
        if isinstance(task, supervised.Trainer):
            shapes = jax.eval_shape(task.start, jax.random.key(0))
            task.start = lambda _: jax.tree.map(lambda s: np.ones(s.shape, s.dtype), shapes)
            state = task.init()
            assert lower(task._step, state["live"], task._load(0), 0).nr_devices > 1
        else:
            state, _ = task.advance(task.init(), 0, 1)
            drawing = task._step_key, 0, task._block_terms, task._splits["train"], task._noise
            lower(skipgram._draw_batches, task._settings, *drawing)
        names.append(name)
        workdir.checkpoints(name).save(1, state, [{"step": 1}], keep=1)  # For the stages after it.

    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(skipgram, "_compile", lowering_steps)
    monkeypatch.setattr(Workdir, "train", lower_stage)
    monkeypatch.setattr(runner, "evaluate", lambda _: {})
    for module, name in CPU_KERNELS:
        monkeypatch.setattr(module, name, functools.partial(refuse, name))

    def run(config, changes=None):
        settings = tiny[config.partition(".")[0]] | (changes or {})
        jaxmer.train(jaxmer.load_config(f"configs/{config}", settings), tmp_path / "w")
        return names

    return run


def refuse(name, *_):
    pytest.fail(f"{name} is only for a CPU")


@pytest.mark.parametrize(
    ("config", "changes", "stages"),
    [
        ("joint.py", {}, {"chords", "lyrics", "joint"}),
        ("audio.py:compact,bfloat16", {}, {"mixture"}),
        ("separation.py", {}, {"separator", "refined"}),
        ("separation.py", {"model.frame": 0, "train.refine_rate": 0.0}, {"separator"}),
        ("fusion.py", {}, {"lyrics", "mixture"}),
    ],
)
def test_a_jobs_steps_lower(lowered_stages, config, changes, stages):
    assert set(lowered_stages(config, changes)) >= stages


def test_every_text_models_steps_lower(lowered_stages, tiny_bert):
    encoders = dict.fromkeys(("encoder.large", "encoder.small"), str(tiny_bert))
    stages = lowered_stages("lyrics.py", encoders | {"models": ",".join(TEXT_MODELS)})
    assert set(stages) == {*TEXT_MODELS, "lyrics2vec", "bilm"}


def test_the_steps_that_tune_musicnn_lower(lowered_stages, corpus):
    corpus("musicnn")
    assert lowered_stages("audio.py:finetune", {"model.seconds": 3.0}) == ["mixture"]
