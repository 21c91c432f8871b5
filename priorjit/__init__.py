"""Declare a prior once; get fast, tail-accurate Numba kernels for any sampler."""
