"""Action distributions of a stochastic policy. NumPy or JAX samples them, and JAX differentiates them."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jink.backends.ops import get_namespace
from jink.core.arrays import Tensor


class JaxGenerator(NamedTuple):
    """A JAX random key behind the sampling methods of NumPy's generator. It serves one call."""

    key: Tensor

    def random(self, size: int, dtype: Any) -> Tensor:
        """Return `size` uniform numbers in [0, 1)."""
        return jax.random.uniform(self.key, (size,), dtype)

    def standard_normal(self, shape: tuple[int, ...], dtype: Any) -> Tensor:
        """Return an array of standard normal numbers."""
        return jax.random.normal(self.key, shape, dtype)


type Generator = np.random.Generator | JaxGenerator


def _compute_log_softmax(xp: Any, logits: Tensor) -> Tensor:
    """Normalize `logits` [actions, batch]. NumPy reduces this layout faster than its transpose."""
    shifted_logits = logits - xp.max(logits, axis=0)
    return shifted_logits - xp.log(xp.sum(xp.exp(shifted_logits), axis=0))


def _compute_gaussian_log_probs(xp: Any, z_scores: Tensor, log_std: Tensor) -> Tensor:
    """Return -sum(z_scores^2) / 2 - sum(log_std), the log density without its constant term."""
    return z_scores**2 @ xp.full(len(log_std), -0.5, xp.float32) - xp.sum(log_std)


class Categorical:
    """A distribution over discrete actions, parameterized by logits."""

    def sample_actions(self, rng: Generator, logits: Tensor, log_std: Tensor) -> tuple[Tensor, Tensor]:
        """Sample by inverting the cumulative distribution.

        Args:
            rng: The random number generator.
            logits: [batch, actions], unnormalized log probabilities.
            log_std: Ignored.

        Returns:
            The action indices and their log probabilities, each [batch].
        """
        xp = get_namespace(logits)
        batch_size = len(logits)
        log_probs = _compute_log_softmax(xp, logits.T.copy())
        remaining_mass = rng.random(batch_size, np.float32)
        actions = xp.zeros(batch_size, np.int32)
        for probabilities in xp.exp(log_probs[:-1]):
            remaining_mass -= probabilities
            actions += remaining_mass >= 0
        return actions, log_probs[actions, xp.arange(batch_size)]

    def evaluate_actions(self, logits: Tensor, log_std: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Compute the log probabilities of `actions` and the entropy.

        Args:
            logits: [batch, actions], unnormalized log probabilities.
            log_std: Ignored.
            actions: [batch], action indices.

        Returns:
            The log probabilities and the entropy, each [batch].
        """
        log_probs = _compute_log_softmax(jnp, logits.T)
        action_mask = actions == jnp.arange(len(log_probs))[:, None]
        return jnp.sum(action_mask * log_probs, axis=0), -jnp.sum(jnp.exp(log_probs) * log_probs, axis=0)


class DiagonalGaussian:
    """A distribution over continuous actions. Log probabilities and the entropy omit their constant terms."""

    def sample_actions(self, rng: Generator, means: Tensor, log_std: Tensor) -> tuple[Tensor, Tensor]:
        """Sample one action per row of `means`.

        Args:
            rng: The random number generator.
            means: [batch, action_size].
            log_std: [action_size], the log standard deviation.

        Returns:
            The actions [batch, action_size] and their log probabilities [batch].
        """
        xp = get_namespace(means)
        z_scores = rng.standard_normal(means.shape, np.float32)
        return means + z_scores * xp.exp(log_std), _compute_gaussian_log_probs(xp, z_scores, log_std)

    def evaluate_actions(self, means: Tensor, log_std: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Compute the log probabilities of `actions` and the entropy.

        Args:
            means: [batch, action_size].
            log_std: [action_size], the log standard deviation.
            actions: [batch, action_size].

        Returns:
            The log probabilities [batch] and the scalar entropy.
        """
        z_scores = (actions - means) * jnp.exp(-log_std)
        return _compute_gaussian_log_probs(jnp, z_scores, log_std), jnp.sum(log_std)
