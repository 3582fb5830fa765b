"""One module a command, each with its own flags and a `run` function."""
