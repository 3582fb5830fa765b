"""The flags that choose whether, and with what, words are transcribed."""

from typing import TYPE_CHECKING

from absl import flags

if TYPE_CHECKING:
    from jaxmer.features.transcription import Transcriber


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_bool(
        "transcribe",
        None,
        "Hear the words of audio that has no lyrics. On if the extra `transcribe` is installed; "
        "--notranscribe turns it off.",
        flag_values=values,
    )
    flags.DEFINE_string("whisper", None, "A Whisper model's name or folder.", flag_values=values)


def transcriber(values: flags.FlagValues) -> "Transcriber | None":
    from jaxmer.features import transcription  # Reading text alone must start quickly.

    return transcription.choose(values.transcribe, values.whisper)
