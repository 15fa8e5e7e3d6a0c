"""What a trained VAE can do in floating point only. These need PyTorch."""

import numpy as np

from hls4ml_flow.data.messages import list_names
from hls4ml_flow.data.sources import Source
from hls4ml_flow.data.table import read_dataset
from hls4ml_flow.errors import FlowError
from hls4ml_flow.models.shapes import Layout
from hls4ml_flow.monitor.readings import Status, blocks
from hls4ml_flow.records import Floats
from hls4ml_flow.training.extras import needing_torch
from hls4ml_flow.training.folder import TrainedModel

with needing_torch():
    import torch

    from hls4ml_flow.models.autoencoders import Autoencoder, VariationalAutoencoder
    from hls4ml_flow.training.learning import new_module, seeded


def torch_module(model: TrainedModel) -> Autoencoder:
    """The trained module, in double precision. It takes the rows of `monitor.front.prepare`."""
    with seeded(0):
        module = new_module(model.options, Layout.of(model.monitor.front)).double()
    module.load_state_dict({name: torch.tensor(value) for name, value in model.parameters.items()})
    return module.requires_grad_(False)


def sample_prior(
    model: TrainedModel, count: int, *, condition: str | None = None, seed: int = 0
) -> Floats:
    """Decoded draws from the prior, in the features' own units, at the centre of a regime.

    `condition` is one of `model.monitor.front.regimes.names`, by default the first.
    With a window, the shape is (count, window, features).
    """
    if count < 1:
        raise FlowError(f"count is {count}. Give at least 1.")
    front = model.monitor.front
    names = front.regimes.names
    if condition not in (None, *names):
        raise FlowError(f"There is no condition {condition!r}. Choose from: {list_names(names)}.")
    regime = np.full(count, names.index(condition or names[0]))
    low, high = front.regimes.low[regime], front.regimes.high[regime]
    expected = front.conditioning.expected(regime, (low + high) / 2)
    scale, features = front.conditioning.scale[regime], len(front.features)
    context = torch.as_tensor(-expected / scale)[:, features:].repeat(1, front.window)
    with seeded(seed):
        drawn = _vae(model).sample(context).numpy().reshape(count, front.window, features)
    drawn = expected[:, None, :features] + drawn * scale[:, None, :features]
    return np.asarray(drawn if front.window > 1 else drawn[:, 0])


def log_likelihood(
    model: TrainedModel, data: Source, *, samples: int = 64, seed: int = 0
) -> Floats:
    """Each row's importance-sampled log-density as a network input.

    It is NaN where a row has no score, and minus infinity where it saturates.
    """
    if samples < 1:
        raise FlowError(f"samples is {samples}. Give at least 1.")
    module = _vae(model)
    dataset = read_dataset(data, model.roles.replace(label=None))
    inputs, _, status, _ = model.monitor.front.prepare(dataset)
    result = np.empty(len(inputs))
    with seeded(seed):
        for block in blocks(len(inputs), samples * model.monitor.network.inputs):
            result[block] = module.log_likelihood(torch.as_tensor(inputs[block]), samples).numpy()
    result[np.isnan(result) | (status == Status.SATURATED)] = -np.inf
    return np.where(np.isin(status, [Status.OK, Status.SATURATED]), result, np.nan)


def _vae(model: TrainedModel) -> VariationalAutoencoder:
    module = torch_module(model)
    if not isinstance(module, VariationalAutoencoder):
        raise FlowError("Only a VAE has a prior. Train with --model vae.")
    return module
