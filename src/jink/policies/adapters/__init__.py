"""Adapters, which map observations to network inputs and network outputs to actions."""

from jink.core.registry import Registry
from jink.policies.adapters.adapter import Adapter

ADAPTERS = Registry[type[Adapter]](
    "adapter",
    {
        "plain": "jink.policies.adapters.normalizing:NormalizingAdapter",
        "scan": "jink.policies.adapters.scan:ScanAdapter",
        "car": "jink.policies.adapters.car:CarAdapter",
        "race": "jink.policies.adapters.race:RaceAdapter",
        "flight": "jink.policies.adapters.flight:FlightAdapter",
        "adaptive-flight": "jink.policies.adapters.adaptive_flight:AdaptiveFlightAdapter",
        "autopilot": "jink.policies.autopilot.adapter:AutopilotAdapter",
        "depth-autopilot": "jink.policies.depth_autopilot.adapter:DepthAutopilotAdapter",
    },
)
"""The adapter classes, by the `adapter_kind` of a policy file."""
