"""Tables for distributions whose arguments are constant, built in NumPy."""
