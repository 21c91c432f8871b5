"""The building blocks that generated kernels call."""
