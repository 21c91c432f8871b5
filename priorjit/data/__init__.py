"""Sample files, and densities estimated from samples."""
