"""jaxmer: music emotion recognition from chords, lyrics and audio.

  jaxmer predict PATH...                      show the emotion of songs, line by line
  jaxmer predict FOLDER --out=CATALOGUE       score a library, or bring its catalogue up to date
  jaxmer similar SONG --in=CATALOGUE          list the songs that feel like this one
  jaxmer playlist CATALOGUE --mood=MOOD       write a playlist
  jaxmer embed PATH...                        give a vector for each song
  jaxmer read PATH...                         show how files are understood
  jaxmer align AUDIO [LYRICS]                 time the lines and words of a song, or a folder
  jaxmer separate AUDIO... --out=DIR          split songs into voice and accompaniment
  jaxmer --config=configs/joint.py[:preset]   train or resume, evaluate, and write the report;
                                              also lyrics.py, audio.py, separation.py, fusion.py
  jaxmer eval --workdir=W                     evaluate a run from its checkpoints
  jaxmer eval --model=M --workdir=W           score a finished model on --config.data.path
  jaxmer sweep --config=C --grid=seed=0,1,2   train a grid of settings and seeds
  jaxmer compare W1 W2...                     put runs and seeds side by side
  jaxmer export --workdir=W --out=DIR         write a run's model
  jaxmer keys                                 score the key estimators
  jaxmer rebuild --out=DIR                    train the models that come with jaxmer

`jaxmer COMMAND --help` lists a command's flags. The forms with --config are the command `train`.
"""

import atexit
import gc
import os
import pkgutil
import sys
from collections.abc import Sequence

from jaxmer.commands import console
from jaxmer.errors import JaxmerError, Stopped
from jaxmer.version import __version__

COMMANDS = {
    **{name: f"scoring:{name}" for name in ("predict", "embed", "separate")},
    **{name: f"search:{name}" for name in ("similar", "playlist")},
    **{name: f"runs:{name}" for name in ("train", "sweep", "compare", "export")},
    "eval": "runs:evaluate",
    "align": "align:align",
    "read": "read:read",
    "rebuild": "rebuild:rebuild",
    "keys": "rebuild:score_keys",
}
"""Each command's module in `jaxmer.commands`, which is imported only to run it, and function."""


def main(argv: Sequence[str] | None = None) -> int:
    args = list(sys.argv[1:] if argv is None else argv)
    if args in ([], ["-h"], ["--help"], ["help"], ["--version"]):
        print(__version__ if args == ["--version"] else __doc__)
        return 0
    if argv is None:  # The process is ours. Imports make a million objects, and little garbage.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
    command = "train" if args[0].startswith("-") else args.pop(0)
    console.set_up()
    try:
        if command not in COMMANDS:
            raise JaxmerError(f"unknown command {command!r}; known: {', '.join(COMMANDS)}")
        with console.exiting_on_interrupt():
            run = pkgutil.resolve_name(f"jaxmer.commands.{COMMANDS[command]}")
        with console.interruptible():
            status: int = run(args)
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # The reader, `head` say, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (JaxmerError, OSError) as error:
        console.report(error)
        return 1
    except Stopped as stop:
        print(stop, file=sys.stderr)
        return 128 + stop.signal
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130


if __name__ == "__main__":
    sys.exit(main())
