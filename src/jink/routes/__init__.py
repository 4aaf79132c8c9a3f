"""Global planning on a map, and route following. A point in the plane is the complex number x + iy."""
