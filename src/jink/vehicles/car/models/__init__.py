"""The dynamics models of real cars. To add one, write a module like `ackermann` and register it here."""

from jink.core.registry import Registry
from jink.vehicles.car.models.ackermann import AckermannConfig
from jink.vehicles.car.models.differential_drive import DifferentialDriveConfig
from jink.vehicles.car.models.model import DynamicsConfig
from jink.vehicles.car.models.single_track import SingleTrackConfig

DYNAMICS_MODELS = Registry[type[DynamicsConfig]](
    "kind",
    {"dubins": AckermannConfig, "differential": DifferentialDriveConfig, "single-track": SingleTrackConfig},
)
"""The settings class of each model, by the value of a car's `kind`."""
