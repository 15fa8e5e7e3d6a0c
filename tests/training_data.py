"""Small datasets for the tests of training and of the float monitor."""

import numpy as np
from hls4ml_flow.models.machine import FEATURES, simulate

from hls4ml_flow.data.dataset import Dataset, Roles
from hls4ml_flow.training.fitting import fit
from hls4ml_flow.training.options import Options


def table(features, conditions=None, units=None, faulty=None):
    features = np.asarray(features, float)
    return Dataset(
        tuple(f"f{index}" for index in range(features.shape[1])),
        features,
        {name: np.asarray(values) for name, values in (conditions or {}).items()},
        None if units is None else np.asarray(units).astype(np.str_),
        np.zeros(len(features), bool) if faulty is None else np.asarray(faulty),
    )


def fleet(conditions=("mode", "rpm", "load", "temperature"), *, units=True, **simulation):
    columns = simulate(**simulation)
    return Dataset(
        FEATURES,
        np.column_stack([columns[name] for name in FEATURES]),
        {name: columns[name] for name in conditions},
        columns["machine"] if units else None,
        columns["label"] > 0,
    )


def noise(rows, features=6, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, features))


def fitted(dataset, **options):
    """A briefly trained model."""
    return fit(dataset, Roles(), Options.checked({"steps": 200, **options}))
