"""Selects the batch type that simulates a car's dynamics model."""

from jink.vehicles.car.batch import CarBatch, create_car_batch
from jink.vehicles.car.config import Car
from jink.vehicles.car.models.single_track import SingleTrackConfig
from jink.vehicles.car.single_track_batch import SingleTrackBatch, create_single_track_batch

type AnyCarBatch = CarBatch | SingleTrackBatch


def create_cars(car: Car, car_count: int, randomization_scale: float) -> AnyCarBatch:
    """Allocate `car_count` cars of any model, each of which needs `reset_state` before its state is valid."""
    create_batch = (
        create_single_track_batch if isinstance(car.dynamics, SingleTrackConfig) else create_car_batch
    )
    return create_batch(car, car_count, randomization_scale)
