"""Inputs that the benchmarks make for themselves, from a seed."""
