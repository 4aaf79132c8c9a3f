"""jink's vehicles and ray caster, for a `PlainTask`.

Like the methods of a `PlainTask`, they take all robots at once, as arrays with one row for each quantity
and one column for each robot. They hold no state of an episode, so one instance serves every environment.
"""

from jink.tasks.components.car import CarDynamics
from jink.tasks.components.quadrotor import QuadrotorDynamics
from jink.tasks.components.ray_caster import RayCaster

__all__ = ["CarDynamics", "QuadrotorDynamics", "RayCaster"]
