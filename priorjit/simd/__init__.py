"""The vector type and its elementary functions. With the cache, the only user of Numba's private parts."""
