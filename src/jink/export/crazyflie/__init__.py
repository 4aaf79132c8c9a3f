"""Export of a flip policy as an out-of-tree controller for the Crazyflie firmware."""
