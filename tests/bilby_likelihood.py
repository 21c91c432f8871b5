import bilby


class Likelihood(bilby.Likelihood):
    """A function of a dict, for every bilby: up to 2.6, the parameters are set as an attribute."""

    def __init__(self, function):
        super().__init__()
        self.function, self.parameters = function, {}

    def log_likelihood(self, parameters=None):
        return self.function(parameters or self.parameters)
