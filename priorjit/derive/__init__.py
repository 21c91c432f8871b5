"""SymPy: quantiles, inverses, densities and derivatives, in stable forms."""
