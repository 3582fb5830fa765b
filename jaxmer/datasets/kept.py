"""Old names, until their callers have moved."""

from jaxmer.datasets import stored_audio

keep, Kept = stored_audio.store, stored_audio.StoredAudio
