"""A Braitenberg controller as a policy. From this directory, run: jink eval braitenberg:steer --task drive"""

import numpy as np


def steer(ranges_m):
    """Turn away from the side with the nearer obstacles. 0 is left, 1 is straight and 2 is right."""
    repulsions = (ranges_m < 10) / np.maximum(ranges_m, 1e-3) ** 2
    right, left = np.split(repulsions, 2, axis=1)
    return 1 + np.sign(left.sum(axis=1) - right.sum(axis=1))
