"""A linear probe of a Hugging Face audio model. It needs `pip install torch transformers`.

jaxmer --config=hugging_face_features.py:five_folds --config.data.path=ratings.csv
"""

import numpy as np
import torch
import transformers
from ml_collections import ConfigDict

import jaxmer

MODEL = "facebook/wav2vec2-base-960h"  # A name on the Hub, or a folder.
extractor = transformers.AutoFeatureExtractor.from_pretrained(MODEL)
model = transformers.AutoModel.from_pretrained(MODEL).eval()


@jaxmer.register_features("audio", sample_rate=extractor.sampling_rate)
def encoder(audio: np.ndarray) -> torch.Tensor:
    """`[frames, width]`: the mean over the model's layers."""
    inputs = extractor(audio, sampling_rate=extractor.sampling_rate, return_tensors="pt")
    with torch.inference_mode():
        return torch.cat(model(**inputs, output_hidden_states=True).hidden_states).mean(0)


def get_config(presets: str = "") -> ConfigDict:
    return jaxmer.load_config(f"configs/audio.py:{presets}", {"data.features": "encoder"})
