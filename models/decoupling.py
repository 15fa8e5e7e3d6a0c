"""Training penalties that keep the operating condition out of an autoencoder's latent."""

import torch
from torch import Tensor, nn

_ADVERSARY_STEPS = 3
_BANDWIDTHS = (0.5, 1.0, 2.0)
_JITTER = 1e-3


def mutual_information(latent: Tensor, regime: Tensor) -> Tensor:
    """In nats: the mean of log p(latent | regime) / p(latent), from kernel densities of the batch.

    Wide kernels pull distant regimes together, and narrow ones see what differences remain.
    """
    latent = _whitened(latent)
    squares = (latent**2).sum(dim=1)
    distances = squares[:, None] + squares - 2 * latent @ latent.T
    same = (regime[:, None] == regime).float()
    kernels = (torch.exp(-distances / (2 * width**2)) for width in _BANDWIDTHS)
    ratios = [
        (kernel * same).sum(dim=1) / same.mean(dim=1) / kernel.sum(dim=1) for kernel in kernels
    ]
    return torch.stack(ratios).log().mean()


class Adversary:
    """A classifier that learns the regime from the latent, while the encoder learns to fool it."""

    def __init__(self, latent: int, regime_shares: Tensor) -> None:
        self.shares = regime_shares
        self.classifier = nn.Sequential(
            nn.Linear(latent, 32), nn.ReLU(), nn.Linear(32, len(regime_shares))
        )
        self.optimiser = torch.optim.Adam(self.classifier.parameters(), lr=1e-2, fused=True)

    def penalty(self, latent: Tensor, regime: Tensor) -> Tensor:
        """Train the classifier further, then measure how far it is from guessing."""
        latent = _whitened(latent)
        for _ in range(_ADVERSARY_STEPS):
            self.optimiser.zero_grad()
            nn.functional.cross_entropy(self.classifier(latent.detach()), regime).backward()
            self.optimiser.step()
        logits = self.classifier(latent)
        return nn.functional.cross_entropy(logits, self.shares.expand_as(logits))


def _whitened(latent: Tensor) -> Tensor:
    """Without this the encoder could hide the condition in a direction that it makes small."""
    latent = (latent - latent.mean(dim=0)) / (latent.var(dim=0) + 1e-8).sqrt()
    covariance = latent.T @ latent / len(latent) + _JITTER * torch.eye(latent.shape[1])
    return torch.linalg.solve_triangular(torch.linalg.cholesky(covariance), latent.T, upper=False).T
