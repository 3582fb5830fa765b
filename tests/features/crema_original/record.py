"""Records what crema 0.2.0 itself gives for clip.flac, in outputs.npz. It uses nothing of jaxmer.

In an environment of its own, with Python 3.11:

    pip install tensorflow-cpu==2.15.1 pumpp==0.6.0 librosa==0.11.0 "numpy<2" "scikit-learn<1.6"
    pip download --no-deps crema==0.2.0 && unzip crema-0.2.0-py3-none-any.whl -d wheel
    python record.py wheel/crema clip.flac outputs.npz

The network comes from model.h5. The wheel's pickles are not loaded, so pumpp's transformers are
built from their parameters. clip.flac is `tests.sounds.band` at 11,025 Hz with a second of silence
before it: `C Am F#m G7 Bb Bdim Eb Dm`, a second each.
"""

import runpy
import sys

import keras
import librosa
import numpy as np
import pumpp

package, clip, out = sys.argv[1:]
layers = {"SqueezeLayer": runpy.run_path(f"{package}/layers.py")["SqueezeLayer"]}
model = keras.models.load_model(f"{package}/models/chord/model.h5", layers, compile=False)
frames = {"sr": 44_100, "hop_length": 4_096}
cqt = pumpp.feature.HCQTMag(
    "cqt", **frames, n_octaves=6, over_sample=3, harmonics=[1, 2], log=True, conv="tf"
)
tags = pumpp.task.ChordTagTransformer("chord_tag", **frames, sparse=True, p_self=0.957154635)
samples, _ = librosa.load(clip, sr=44_100)


def outputs(samples):
    x = cqt.transform(samples, 44_100)["cqt/mag"]
    shares = model.predict(x, verbose=0)[model.output_names.index("chord_tag")][0]
    return x[0], shares


x, shares = outputs(samples)
spans = tags.inverse(shares).data
_, repeated = outputs(np.tile(samples, 12))
np.savez_compressed(
    out,
    labels=tags.encoder.classes_,
    inputs=x[::4].astype(np.float16),
    probabilities=shares.astype(np.float16),
    starts=[span.time for span in spans],
    chords=[span.value for span in spans],
    repeated_best=repeated.argmax(1).astype(np.uint8),
    repeated_probability=repeated.max(1).astype(np.float16),
)
