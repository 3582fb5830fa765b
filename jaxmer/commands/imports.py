"""The flag `--import`, which brings in a researcher's own models."""

from absl import flags


def define(values: flags.FlagValues) -> None:
    """Adds `--import`, which `run` carries out."""
    flags.DEFINE_multi_string(
        "import", [], "A Python file or module that defines your own model.", flag_values=values
    )


def run(values: flags.FlagValues) -> None:
    """Runs each file or module that `--import` names, so that it registers its models."""
    for name in values["import"].value or ():
        from jaxmer.experiments import own_models  # It imports JAX, which most commands put off.

        own_models.import_module(name)
