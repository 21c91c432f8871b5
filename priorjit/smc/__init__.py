"""Sequential Monte Carlo on the standard-normal space. It measures tight priors, and it samples posteriors.

Each step works on all particles at once, so there is nothing here to compile. Points are the columns of an
array, which keeps NumPy's inner loops long however few the dimensions are.
"""
