from pathlib import Path

from jaxmer.readers.lyrics import notices
from jaxmer.shipping.notices import train

train(Path(notices.__file__).with_name(notices.WEIGHTS))
