"""Priors under normal noise: marginals, posteriors, scores and the EM step."""
