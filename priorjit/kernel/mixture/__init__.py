"""The kernels of a shrinkage prior, which is a mixture that is seen through normal noise."""
