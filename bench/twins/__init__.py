"""Scull's models in other frameworks, written from the equations and sharing no code with it."""
