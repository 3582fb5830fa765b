"""The models that ship ask every device for float32 products, so that they score alike on all.

A CPU has only that precision, so the tests read the programs that JAX lowers.
"""

import re

import jax
import pytest

import jaxmer
from jaxmer.inference import exports
from tests import sounds

WORDS = "I cry alone in the rain all night"


def assert_full_precision(program):
    products = re.findall(r"stablehlo\.(?:dot_general|dot|convolution)\b.*", program)
    assert products
    assert [each for each in products if each.count("HIGHEST") != 2] == []


@pytest.fixture(params=["cpu", "gpu"])
def backend(request, monkeypatch):
    """Some blocks have one form for a CPU and another for an accelerator."""
    monkeypatch.setattr(jax, "default_backend", lambda: request.param)
    jax.clear_caches()
    yield request.param
    jax.clear_caches()


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize("name", ["small", "audio", "emotions"])
def test_apply_has_full_precision_under_a_callers_jit(name):
    model = jaxmer.load_model(exports.SHIPPED / name)
    inputs = model.encode(sounds.band("C"), 16_000) if name == "audio" else model.encode(WORDS)
    with jax.default_matmul_precision("bfloat16"):
        lowered = (
            jax.jit(model.apply).trace(model.variables, inputs).lower(lowering_platforms=("tpu",))
        )
    assert_full_precision(lowered.as_text())


@pytest.mark.slow
@pytest.mark.usefixtures("backend")
def test_all_that_scoring_and_separating_compile_has_full_precision(tmp_path):
    song = jaxmer.Song(lyrics=WORDS, audio=sounds.band("C Am F G"), rate=16_000)
    jax.config.update("jax_dump_ir_to", str(tmp_path / "programs"))
    try:
        assert {*jaxmer.predict(song)[0]["used"]} >= {"lyrics", "audio"}
        jaxmer.predict(jaxmer.Song(sheet=f"[Am]{WORDS}"), model="open")
        jaxmer.load_model(exports.SHIPPED / "emotions").predict(WORDS)
        jaxmer.separate(song, tmp_path / "stems")
    finally:
        jax.config.update("jax_dump_ir_to", "")
    programs = {file.name: file.read_text() for file in (tmp_path / "programs").glob("*.mlir")}
    for function in ("_layer", "project", "infer", "_voice"):
        assert any(function in name for name in programs)
    assert_full_precision("\n".join(programs.values()))
