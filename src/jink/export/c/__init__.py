"""Export to C99: the traced step function is lowered to loops over statically allocated arrays."""
