"""Compares an export with a policy whose step is discontinuous.

The fly3d policy sorts depth returns into cells, so a rounding error can change its result by far more than
itself, and its memory keeps the difference. Each step is therefore compared from the export's own state.
"""

import numpy as np

from jink.policies.step_function import PolicyState

TOLERANCE = 1e-4
PERTURBATION = 1e-6  # relative: about eight float32 rounding errors
PERTURBATION_COUNT = 256
MAX_DISCONTINUOUS_FRACTION = 0.03


def compute_step_errors(policy, states, observations, actual_results):
    """Return for each row the largest difference of `actual_results` from the next state and the actions."""
    next_state, actions = policy.step(
        policy.parameters, PolicyState(states.astype(np.float32)), observations.astype(np.float32)
    )
    return np.abs(np.hstack([next_state.recurrent, actions]) - actual_results).max(axis=1)


def assert_each_step_matches(policy, observations, memories, actions):
    """Check that each step of an export is the policy's step, for inputs that differ only by rounding.

    Args:
        policy: The exported policy.
        observations: [steps, d].
        memories: [steps, m]: the export's memory after each step.
        actions: [steps, k]: the export's actions.
    """
    initial_state = policy.create_initial_state(1).recurrent
    states = np.vstack([initial_state, initial_state + memories])
    results = np.hstack([states[1:], actions])
    assert np.isfinite(results).all()
    errors = compute_step_errors(policy, states[:-1], observations, results)
    discontinuous_steps = np.flatnonzero(errors > TOLERANCE)
    assert len(discontinuous_steps) <= MAX_DISCONTINUOUS_FRACTION * len(errors)
    rng = np.random.default_rng(0)
    for step in discontinuous_steps:
        perturbed_inputs = (
            row * (1 + rng.uniform(-PERTURBATION, PERTURBATION, (PERTURBATION_COUNT, len(row))))
            for row in (states[step], observations[step])
        )
        assert compute_step_errors(policy, *perturbed_inputs, results[step]).min() <= TOLERANCE, step
