"""Fitting into other software."""
