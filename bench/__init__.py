"""Scull's benchmarks, and the twins that they and the tests compare it with."""
