"""A latent as wide as the data lets an autoencoder copy it, which leaves only rounding to score."""

import numpy as np

from hls4ml_flow.errors import FlowError
from hls4ml_flow.records import Floats
from hls4ml_flow.training.options import Options

_USUAL_LATENT = 4
_ROUNDING = 1e-6
_HARD_TO_BUILD = 3e-4
"""An error below this share of the variance tends to need more bits than the hardware has."""


def with_latent(options: Options, targets: Floats) -> Options:
    """The options with a latent that suits `targets`, the values to reconstruct.

    A latent of 0 means that there is nothing to compress, and so no network.
    """
    rank = _rank(targets, _HARD_TO_BUILD if options.latent is None else _ROUNDING)
    if options.model == "vae":
        # Its KL term keeps a VAE from copying.
        return options.replace(latent=options.latent or int(np.clip(rank - 1, 1, _USUAL_LATENT)))
    cause = (
        f"the healthy rows vary in only {rank} independent direction{'' if rank == 1 else 's'} "
        "(constant and duplicated features add none), so the network would copy its input and "
        "leave no error to score"
    )
    if options.latent is not None:
        if min([options.latent, *(options.hidden or ())]) < rank:
            return options
        remedy = f"Give at most {rank - 1}, or leave it out" if rank > 1 else "Leave it out"
        raise FlowError(f"--latent is {options.latent}, but {cause}. {remedy}.")
    if rank > 1:
        return options.replace(latent=min(_USUAL_LATENT, rank - 1))
    if options.hidden or options.form != "dense" or options.score in ("latent", "nll"):
        raise FlowError(
            f"--hidden, --form and --score {options.score} ask for an autoencoder, but {cause}. "
            "Leave those options out, or add features or a --window."
        )
    return options.replace(latent=0, hidden=())


def _rank(values: Floats, negligible: float) -> int:
    """How many directions leave only a `negligible` share of the strongest one's variance."""
    values = values - values.mean(axis=0)
    narrow = values if len(values) > values.shape[1] else values.T
    variances = np.linalg.eigvalsh(narrow.T @ narrow)
    return int(np.sum(np.cumsum(variances) > negligible * variances[-1]))
