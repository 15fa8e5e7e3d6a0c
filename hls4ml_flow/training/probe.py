"""Measuring how much of the operating condition is left in a latent."""

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import mode

from hls4ml_flow.records import Bools, Floats, Ints, Record

_NEIGHBOURS = 15
_MOST_ROWS = 5000


class Probe(Record):
    accuracy: float
    """How often the latent's nearest neighbours name the regime, averaged over the regimes."""
    chance: float


def probe(latent: Floats, regime: Ints, held_out: Bools) -> Probe | None:
    """Learn from the fitted rows, and test on the held-out ones. None with a single regime."""
    known, asked = (
        rows[:: len(rows) // _MOST_ROWS + 1]
        for rows in (np.flatnonzero(~held_out), np.flatnonzero(held_out))
    )
    regimes = np.unique(regime[asked])
    if len(regimes) < 2:
        return None
    latent = latent / (latent.std(axis=0) + 1e-12)
    ranks = list(range(1, min(_NEIGHBOURS, len(known)) + 1))
    _, neighbours = KDTree(latent[known]).query(latent[asked], ranks)
    right = mode(regime[known][neighbours], axis=1).mode == regime[asked]
    accuracy = np.mean([right[regime[asked] == index].mean() for index in regimes])
    return Probe(accuracy=float(accuracy), chance=1 / len(regimes))
