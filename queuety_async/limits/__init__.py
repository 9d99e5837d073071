"""Limits as pure functions: what a job asks of each gate, and who gets through."""
