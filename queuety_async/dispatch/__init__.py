"""The dispatch calls: one job, a batch and a chain."""
