"""Seeded random problems, checked against independent solvers."""
