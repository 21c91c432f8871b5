"""Each family of distributions, defined once."""
