"""The logger of jaxmer's own progress messages, apart from those of its libraries."""

import logging

logger = logging.getLogger("jaxmer")
