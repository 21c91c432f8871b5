"""JAX in float64, timed at its best: its input is already on the device, and its output stays there."""

import jax
import jax.scipy.special
import jax.scipy.stats
from jax import numpy as jnp

jax.config.update("jax_enable_x64", True)


def called(function, *arrays):
    on_device = [jnp.asarray(array) for array in arrays]
    return lambda: function(*on_device).block_until_ready()
