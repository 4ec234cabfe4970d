"""Benchmarks that take too long for the table, or need files of your own. Each has a `main`."""
