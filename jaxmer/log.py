"""The logger of jaxmer's own progress messages, apart from those of its libraries."""

import functools
import logging
import re

logger = logging.getLogger("jaxmer")


@functools.cache
def warn_once(message: str) -> None:
    logger.warning("warning: %s", message)


def printable(text: str) -> str:
    """Keeps control characters in a user's text from reaching the terminal."""
    return re.sub("[\x00-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", text)
