"""bilby's priors, from a `.prior` file, JSON or a live dict, translated into our language."""
