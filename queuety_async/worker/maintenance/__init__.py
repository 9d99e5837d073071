"""A worker's periodic jobs, one in each file."""
