"""What the `fast` networks learn, and the Q-values that follow from it.

The reward is the drop in distance to the target, so every action's value is known once the offset to the target is.
The loss is therefore a likelihood of that offset, not a temporal difference.
"""

from __future__ import annotations

import math

import torch
from torch import Tensor

SLIDE = 0.7
MODESTY, UNTAUGHT_SIGMA = 0.01, 2.0


def step_actions(dims: int, device: torch.device) -> Tensor:
    """(2 * dims, dims): one step forwards and backwards along each patch axis."""
    identity = torch.eye(dims, device=device)
    return torch.cat([identity, -identity])


def action_values(offsets: Tensor) -> Tensor:
    """(agents, 2 * dims) reward of each of `step_actions`, from (agents, dims) offsets to the targets in steps."""
    actions = step_actions(offsets.shape[1], offsets.device)
    return offsets.norm(dim=1, keepdim=True) - (offsets[:, None] - actions).norm(dim=2)


def has_arrived(offsets: Tensor) -> Tensor:
    """(agents,) flags of the terminal state: no step has a positive value."""
    return action_values(offsets).amax(1) <= 0


def offset_loss(
    offsets: Tensor,
    sigmas: Tensor,
    targets: Tensor,
    reach: float,
    absent: Tensor | None = None,
    tangents: Tensor | None = None,
) -> Tensor:
    """Laplace negative log-likelihood of the true offsets, over all labelled landmarks of each patch.

    Args:
        offsets, sigmas, targets: (patches, landmarks, dims) in steps. The offset to a NaN target is not supervised.
        reach: Distance in steps at which a landmark counts half.
        absent: (patches, landmarks) flags of targets that the scan is known not to show. Any offset misses those by
            `reach`, so that σ tells whether a landmark is there.
        tangents: Like `targets`: unit vectors along the contour that a landmark marks, or zero.
    """
    labelled = targets.isfinite().all(-1)
    targets = targets.nan_to_num()
    errors = offsets - targets
    if tangents is not None:
        errors = errors - SLIDE * tangents * (tangents * errors).sum(-1, keepdim=True)
    if absent is not None:
        errors = torch.where(absent[..., None], reach, errors)
    misses = ((errors / sigmas).square().sum(-1) + 0.05).sqrt()
    log_sigmas = sigmas.log()
    # Without the factor √σ, a landmark that is hard at first gets a wide σ and then too little gradient to improve.
    weights = labelled * (log_sigmas.mean(-1).detach() / 2).exp() / (1 + targets.square().sum(-1) / reach**2)
    likelihood = (weights * (misses * offsets.shape[-1] + log_sigmas.sum(-1))).sum()
    # What no label ever holds down must drift up: a vote that was never taught would otherwise seem sure.
    modesty = (~labelled * (math.log(UNTAUGHT_SIGMA * reach) - log_sigmas).relu().sum(-1)).sum()
    return (likelihood + MODESTY * modesty) / weights.sum().clamp(min=1e-6)
