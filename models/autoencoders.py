"""Autoencoders in PyTorch: plain or variational, and optionally conditional.

An input is `window` rows, oldest first, each with the features and then any context values. The
encoder sees both, and the decoder sees the latent and the context.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from hls4ml_flow.models.coders import coders
from hls4ml_flow.models.shapes import Layout
from torch import Tensor, nn
from torch.distributions import Categorical, Distribution, Independent, MixtureSameFamily, Normal

from hls4ml_flow.network.functions import DECODER_LOG_VARIANCE, LATENT_LOG_VARIANCE


class Autoencoder(nn.Module):
    def __init__(
        self,
        features: int,
        hidden: Sequence[int],
        latent: int,
        *,
        context: int = 0,
        likelihood: str = "mse",
        form: str = "dense",
        window: int = 1,
    ) -> None:
        """`likelihood` is "mse", "bce" or "gaussian", for which the decoder learns a variance.

        `form` is "dense", "conv", "lstm" or "gru".
        """
        super().__init__()
        self.features, self.window, self.likelihood = features, window, likelihood
        self.encoder, self.decoder = coders(
            form,
            Layout(window, features, context),
            hidden,
            latent,
            LATENT_LOG_VARIANCE if isinstance(self, VariationalAutoencoder) else None,
            DECODER_LOG_VARIANCE if likelihood == "gaussian" else None,
        )

    def forward(self, rows: Tensor) -> Tensor:
        """The reconstruction, from the latent's mean."""
        return self.decode(self.encoder(rows)[0], self.split(rows)[1])[0]

    def split(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The features, and the context."""
        steps = rows.unflatten(1, (self.window, -1))
        return steps[..., : self.features].flatten(1), steps[..., self.features :].flatten(1)

    def decode(self, latent: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        return self.decoder(torch.cat([latent, context.expand(*latent.shape[:-1], -1)], dim=-1))

    def log_likelihood_given(self, latent: Tensor, rows: Tensor) -> Tensor:
        target, context = self.split(rows)
        mean, log_variance = self.decode(latent, context)
        if self.likelihood == "bce":
            # Squashing both sides puts any input in (0, 1), and keeps the logits in input units.
            return -nn.functional.binary_cross_entropy_with_logits(
                mean, torch.sigmoid(target).expand_as(mean), reduction="none"
            ).sum(dim=-1)
        return _gaussian(mean, log_variance).log_prob(target)

    def loss(self, rows: Tensor, beta: float = 1.0) -> tuple[Tensor, Tensor]:
        """The mean loss, and the latent that is deployed. `beta` weighs a VAE's KL divergence."""
        latent, _ = self.encoder(rows)
        return -self.log_likelihood_given(latent, rows).mean(), latent


class VariationalAutoencoder(Autoencoder):
    def __init__(
        self,
        features: int,
        hidden: Sequence[int],
        latent: int,
        *,
        prior_components: int = 1,
        **options: Any,
    ) -> None:
        super().__init__(features, hidden, latent, **options)
        self.has_mixture = learned = prior_components > 1
        self.prior_logits = nn.Parameter(torch.zeros(prior_components), learned)
        self.prior_mean = nn.Parameter(torch.randn(prior_components, latent) * learned, learned)
        self.prior_log_variance = nn.Parameter(torch.zeros(prior_components, latent), learned)

    def prior(self) -> Distribution:
        """The standard normal, or a learned mixture of Gaussians."""
        return MixtureSameFamily(
            Categorical(logits=self.prior_logits, validate_args=False),
            _gaussian(self.prior_mean, self.prior_log_variance),
            validate_args=False,
        )

    def loss(self, rows: Tensor, beta: float = 1.0) -> tuple[Tensor, Tensor]:
        """The negative ELBO. A mixture has no analytic KL, so one sample estimates it."""
        mean, log_variance = self.encoder(rows)
        posterior = _gaussian(mean, log_variance)
        latent = posterior.rsample()
        if self.has_mixture:
            divergence = posterior.log_prob(latent) - self.prior().log_prob(latent)
        else:
            divergence = 0.5 * (mean**2 + log_variance.exp() - log_variance - 1).sum(dim=-1)
        return (beta * divergence - self.log_likelihood_given(latent, rows)).mean(), mean

    def sample(self, context: Tensor) -> Tensor:
        """The decoder's mean for one draw from the prior per row of `context`."""
        return self.decode(self.prior().sample(torch.Size([len(context)])), context)[0]

    def log_likelihood(self, rows: Tensor, samples: int) -> Tensor:
        """log p(row), by importance sampling from the posterior."""
        posterior = _gaussian(*self.encoder(rows))
        latent = posterior.sample(torch.Size([samples]))
        joint = self.log_likelihood_given(latent, rows) + self.prior().log_prob(latent)
        return torch.logsumexp(joint - posterior.log_prob(latent), dim=0) - math.log(samples)


def _gaussian(mean: Tensor, log_variance: Tensor) -> Distribution:
    normal = Normal(mean, torch.exp(log_variance / 2), validate_args=False)
    return Independent(normal, 1, validate_args=False)
