"""The Kernel stage: a job as single-assignment statements with loops, from which source is printed."""
