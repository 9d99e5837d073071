"""Running handlers in child processes of the worker."""
