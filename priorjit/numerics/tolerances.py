"""What a covariance matrix must meet, whether it is factorised in the model or in a kernel."""

ASYMMETRY = 1e-8  # relative
SINGULAR = 2e-15  # relative; rounding alone leaves an eigenvalue or a pivot up to this
