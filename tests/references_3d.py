"""Slow reference implementations for 3D worlds."""

import numpy as np

from jink.geometry.solids import BOX, CYLINDER, SOLID_SPEC


def compute_reference_distances(world, points_m):
    """Return the distance from each of `points_m` to the nearest obstacle, by projecting it on each solid."""
    distances_m = np.minimum(points_m - world.low_m, world.high_m - points_m).min(axis=1).clip(min=0)
    for solid in map(SOLID_SPEC.unpack, world.solids):
        local_m = (points_m - solid["center_m"]) @ solid["axes"].reshape(3, 3).T
        half_size_m = solid["half_size_m"]
        nearest_m = local_m.clip(-half_size_m, half_size_m)
        if solid["kind"] != BOX:
            radial = np.s_[:, : 2 if solid["kind"] == CYLINDER else 3]
            radii_m = np.linalg.norm(local_m[radial], axis=1, keepdims=True)
            nearest_m[radial] = local_m[radial] * half_size_m[0] / radii_m.clip(min=half_size_m[0])
        distances_m = np.minimum(distances_m, np.linalg.norm(local_m - nearest_m, axis=1))
    return distances_m
