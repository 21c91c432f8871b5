"""Compiled priors: their tables, cache and threads."""
