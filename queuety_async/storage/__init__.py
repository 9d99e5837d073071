"""The storage protocol, its records, and the look-up of backends."""
