"""A prior for people to look at: formulas, source, tables and plots."""
