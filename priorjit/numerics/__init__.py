"""Special functions, solvers, quadrature and lookups, for generated kernels to call."""
