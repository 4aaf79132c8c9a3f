"""3D worlds of boxes, cylinders and spheres: generators, loaders, the spatial index and distances."""
