"""The KL divergence of a variational model's latent from a unit Gaussian, as sums of squares."""

import re

import numpy as np

from hls4ml_flow.errors import FlowError
from hls4ml_flow.importers.autoencoder import Traced
from hls4ml_flow.importers.source import DEVIATION, VARIANCE, Options, choose_mean
from hls4ml_flow.network.builder import GraphBuilder
from hls4ml_flow.network.layers import activation
from hls4ml_flow.network.tensor import Tensor


def deviation_from(builder: GraphBuilder, name: str, spread: Tensor) -> Tensor:
    """From the output beside the mean: a log variance, unless its name or its layer says not."""
    name = name.lower()
    is_variance = re.search(VARIANCE, name)
    is_deviation = re.search(DEVIATION, name) and not is_variance
    if "log" in name or not (is_deviation or _is_positive(builder, spread)):
        return activation(builder, spread.then(1.0 if is_deviation else 0.5), "exp")
    return activation(builder, spread, "sqrt") if is_variance else spread


def _is_positive(builder: GraphBuilder, x: Tensor) -> bool:
    is_curve = builder.before(x, "exp") or builder.before(x, "softplus")
    return bool(is_curve and (x.gain > 0).all() and (x.offset >= 0).all())


def divergence_terms(traced: Traced, weight: float, options: Options, what: str) -> list[Tensor]:
    """Tensors whose squares add up to `weight` times the KL divergence."""
    builder, terms = traced.builder, []
    for mean, deviation in _drawn_latents(traced) or [_from_outputs(traced, options, what)]:
        exponent = builder.before(deviation, "exp")
        if exponent and (deviation.gain > 0).all() and not deviation.offset.any():
            log_variance = exponent.then(2.0, 2 * np.log(deviation.gain))
            root = activation(builder, log_variance, "divergence_root", [np.sqrt(weight)])
        else:
            root = activation(builder, deviation, "deviation_root", [np.sqrt(weight)])
        terms += [mean.then(np.sqrt(weight / 2)), root.broadcast_to(mean.shape)]
    return terms


def _drawn_latents(traced: Traced) -> list[tuple[Tensor, Tensor]]:
    """Each once, however often it is drawn. Fixed noise and a drawn output are no latents."""
    latents: list[tuple[Tensor, Tensor]] = []
    for mean, deviation in traced.builder.samples:
        is_output = np.isin(mean.addresses, traced.reconstruction.addresses).all()
        is_repeat = any(mean.equals(earlier) for earlier, _ in latents)
        if not (deviation.is_constant() or is_output or is_repeat):
            latents.append((mean, deviation))
    return latents


def _from_outputs(traced: Traced, options: Options, what: str) -> tuple[Tensor, Tensor]:
    """The latent of a model that draws no sample when it is evaluated."""
    builder, names = traced.builder, [name for name, _ in traced.outputs]
    others: dict[int, Tensor] = {}
    for at, (_, x) in enumerate(traced.outputs):
        if at == traced.position or not isinstance(x, Tensor):
            continue
        if not any(map(x.equals, others.values())):
            others[at] = x
    if len(others) != 2 or len({x.shape for x in others.values()}) != 1:
        raise FlowError(
            f"--kl-weight needs a variational model, and {what} neither draws a sample nor gives "
            "a mean and a log variance beside its reconstruction. Leave the option out."
        )
    decoded = [at for at, x in others.items() if builder.depends(traced.reconstruction, x)]
    if len(decoded) == 1 and options.z_mean is None:
        mean = decoded[0]
    else:
        mean = choose_mean(names, options, what, among=list(others))
    (other,) = others.keys() - {mean}
    builder.notes.append(
        f"For the KL term, {names[mean]!r} is taken as the mean and {names[other]!r} as its spread."
    )
    return others[mean], deviation_from(builder, names[other], others[other])
