"""The PyTorch training loop. Import this module through `needing_torch`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from hls4ml_flow.console import progress
from hls4ml_flow.errors import FlowError
from hls4ml_flow.models.autoencoders import Autoencoder, VariationalAutoencoder
from hls4ml_flow.models.decoupling import Adversary, mutual_information
from hls4ml_flow.models.shapes import Layout
from hls4ml_flow.records import Floats, Ints
from hls4ml_flow.training.options import Options

_BATCH = 256
_MAX_PARAMETERS = 4_000_000
_MAX_LAYERS = 16


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Repeatable on any number of cores, and with the caller's random state left as it was."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)


def new_module(options: Options, layout: Layout) -> Autoencoder:
    sizes = (layout.features, options.hidden or (), options.latent_size())
    shared: dict[str, Any] = {
        "context": layout.context,
        "likelihood": options.likelihood,
        "form": options.form,
        "window": layout.window,
    }
    if options.model == "vae":
        return VariationalAutoencoder(*sizes, prior_components=options.prior_components, **shared)
    return Autoencoder(*sizes, **shared)


def is_trainable(options: Options, layout: Layout) -> bool:
    """Whether the module is within the limits, found without setting memory aside for it."""
    hidden = options.hidden or ()
    sizes = (*hidden, options.latent_size(), options.prior_components)
    if len(hidden) > _MAX_LAYERS or max(sizes) > _MAX_PARAMETERS:
        return False
    with torch.device("meta"):
        module = new_module(options, layout)
    return sum(parameter.numel() for parameter in module.parameters()) <= _MAX_PARAMETERS


def learn(
    inputs: Floats, regime: Ints, offsets: Floats, layout: Layout, options: Options
) -> dict[str, Floats]:
    """Train on `inputs`, and return the module's parameters.

    Each row has a random multiple of one of `offsets` (machines, features) added, which draws the
    latent to the directions in which machines differ.
    """
    if not is_trainable(options, layout):
        raise FlowError(
            f"The network is too large: the limits are {_MAX_PARAMETERS:,} parameters and "
            f"{_MAX_LAYERS} sizes in --hidden. Lower --hidden, --latent, --window or "
            "--prior-components, or choose fewer --features."
        )
    rows = torch.as_tensor(inputs, dtype=torch.float32)
    shifts = torch.as_tensor(layout.shifts(offsets)).float()
    labels = torch.as_tensor(regime)
    with seeded(options.seed), progress("Training", options.steps) as advance:
        module = new_module(options, layout)
        adversary = Adversary(options.latent_size(), torch.bincount(labels) / len(labels))
        optimiser = torch.optim.Adam(module.parameters(), options.learning_rate, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, options.steps)
        for step in range(options.steps):
            batch = torch.randint(len(rows), (_BATCH,))
            shift = shifts[torch.randint(len(shifts), (_BATCH,))] * torch.randn(_BATCH, 1)
            loss, latent = module.loss(rows[batch] + shift, options.beta)
            if options.mi_penalty:
                loss = loss + options.mi_penalty * mutual_information(latent, labels[batch])
            if options.adversary:
                loss = loss + options.adversary * adversary.penalty(latent, labels[batch])
            if not loss.isfinite():
                raise FlowError(f"Training diverged at step {step + 1}. Lower --learning-rate.")
            optimiser.zero_grad()
            loss.backward()
            if options.mi_penalty or options.adversary:
                # A latent that is nearly constant gives the penalties huge gradients.
                torch.nn.utils.clip_grad_norm_(module.parameters(), 1.0)
            optimiser.step()
            schedule.step()
            advance(step + 1)
    return {name: value.double().numpy() for name, value in module.state_dict().items()}
