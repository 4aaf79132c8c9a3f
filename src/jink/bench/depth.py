"""Benchmarks of the depth camera in the hall of the fly3d task."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from jink.bench.peers.timer import measure_rate
from jink.bench.timing import (
    CPU_RATE_UNIT,
    PEERS_DIRECTORY,
    BenchmarkResult,
    create_vector_env_workload,
    run_python_script,
)
from jink.core.arrays import Floats, Ints
from jink.geometry.solids import SOLID_KINDS, SOLID_SPEC, get_axes
from jink.sensors.depth_image import render_depth_images
from jink.tasks.fly3d.pool import Fly3dPool, build_fly3d_pool
from jink.tasks.fly3d.task import Fly3d
from jink.tasks.task import Split
from jink.worlds.three_d.world import World3d

_RAY_RATE_UNIT = "rays per CPU-second"
_WORLD_COUNT = 8
_MAX_ANGLES_RAD = (1.0, 0.35, 0.35)  # yaw, pitch and roll: the camera looks roughly along the hall
_ENV_COUNT = 256
_STEPS_PER_CALL = 10


class _Views(NamedTuple):
    """Camera poses in the free space of some halls."""

    pool: Fly3dPool
    world_indices: Ints
    positions_m: Floats
    attitudes: Rotation


def _sample_views() -> _Views:
    rngs = (Split.TEST.make_rng(0, index) for index in range(_WORLD_COUNT))
    pool = build_fly3d_pool(Fly3d(random_starts=1), rngs, is_assigned=False)
    positions_m = pool.arrays.start_poses[:, :3]
    angles_rad = np.random.default_rng(0).uniform(-1, 1, positions_m.shape) * _MAX_ANGLES_RAD
    return _Views(pool, pool.arrays.start_worlds, positions_m, Rotation.from_euler("ZYX", angles_rad))


def _measure_ray_rate(views: _Views) -> BenchmarkResult:
    camera = Fly3d().camera
    attitudes_wxyz = views.attitudes.as_quat(scalar_first=True)

    def render_images() -> float:
        solids = views.pool.arrays.solids
        return render_depth_images(
            solids, camera, views.world_indices, views.positions_m, attitudes_wxyz
        ).size

    return BenchmarkResult("jink, depth images in the hall", measure_rate(render_images), _RAY_RATE_UNIT)


def measure_depth_camera() -> Iterator[BenchmarkResult]:
    """Yield the rate of rays, and the step rate of hovering environments with each camera."""
    yield _measure_ray_rate(_sample_views())
    hover_action = 2 * Fly3d().vehicle.hover_speed_fraction - 1
    actions = np.full((_STEPS_PER_CALL, _ENV_COUNT, Fly3d().action_spec.size), hover_action, np.float32)
    for camera in ("depth", "tof"):
        workload = create_vector_env_workload("jink/Fly3d-v0", actions, camera=camera, random_starts=1)
        yield BenchmarkResult(f"fly3d, {camera} camera", measure_rate(workload), CPU_RATE_UNIT)


def describe_for_mujoco(world: World3d) -> dict[str, Any]:
    """Return the arguments of `MujocoRayCaster` for `world`, as JSON values."""
    fields = SOLID_SPEC.unpack(world.solids)
    geoms = zip(
        [SOLID_KINDS[int(kind)] for kind in fields["kind"]],
        fields["center_m"].tolist(),
        get_axes(world.solids).mT.tolist(),
        fields["half_size_m"].tolist(),
        strict=True,
    )
    return {"geoms": list(geoms), "low_m": world.low_m, "high_m": world.high_m}


def compare_with_peers(peer_python: Path) -> Iterator[BenchmarkResult]:
    """Yield the ray rates of jink and of the MuJoCo installed for `peer_python`, for the same images."""
    views = _sample_views()
    camera = Fly3d().camera
    rays = camera.compute_rays()
    lengths = np.linalg.norm(rays, axis=1, keepdims=True)
    poses = list(zip(views.positions_m.tolist(), views.attitudes.as_matrix().tolist(), strict=True))
    scenes = [
        describe_for_mujoco(world)
        | {"poses": [poses[row] for row in np.flatnonzero(views.world_indices == index)]}
        for index, world in enumerate(views.pool.worlds)
    ]
    request = {
        "scenes": scenes,
        "unit_rays": (rays / lengths).tolist(),
        "max_distance_m": camera.range_m * lengths.max(),
    }
    mujoco = run_python_script(peer_python, PEERS_DIRECTORY / "depth.py", input=json.dumps(request))
    result = _measure_ray_rate(views)
    yield BenchmarkResult(f"MuJoCo {mujoco['version']}, mj_multiRay", mujoco["rate"], _RAY_RATE_UNIT)
    yield result
    yield BenchmarkResult("  against MuJoCo", result.value / mujoco["rate"], "x")
