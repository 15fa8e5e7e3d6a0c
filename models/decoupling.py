"""Training penalties that keep the operating condition out of an autoencoder's latent."""

import torch
from torch import Tensor, nn

_JITTER = 1e-3


def mutual_information(latent: Tensor, conditions: Tensor) -> Tensor:
    """In nats, taking the latent as Gaussian around a linear function of the conditions."""
    latent, conditions = _standardised(latent), _standardised(conditions)
    cross = conditions.T @ latent / len(latent)
    explained = cross.T @ torch.linalg.solve(_covariance(conditions), cross)
    total = _covariance(latent)
    return 0.5 * (torch.logdet(total) - torch.logdet(total - explained))


class Adversary:
    """A classifier that learns the regime from the latent, while the encoder learns to fool it."""

    def __init__(self, latent: int, regime_shares: Tensor) -> None:
        self.shares = regime_shares
        self.classifier = nn.Sequential(
            nn.Linear(latent, 32), nn.ReLU(), nn.Linear(32, len(regime_shares))
        )
        self.optimiser = torch.optim.Adam(self.classifier.parameters(), lr=1e-2)

    def penalty(self, latent: Tensor, regime: Tensor) -> Tensor:
        """Train the classifier one step, then measure how far it is from guessing."""
        latent = _standardised(latent)
        self.optimiser.zero_grad()
        nn.functional.cross_entropy(self.classifier(latent.detach()), regime).backward()
        self.optimiser.step()
        logits = self.classifier(latent)
        return nn.functional.cross_entropy(logits, self.shares.expand_as(logits))


def _standardised(values: Tensor) -> Tensor:
    """Without this the encoder could hide the condition by shrinking the latent."""
    return (values - values.mean(dim=0)) / (values.var(dim=0, correction=0) + 1e-8).sqrt()


def _covariance(centred: Tensor) -> Tensor:
    return centred.T @ centred / len(centred) + _JITTER * torch.eye(centred.shape[1])
