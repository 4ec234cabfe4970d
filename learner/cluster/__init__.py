"""Runs the learner's jobs on a Dask cluster."""
