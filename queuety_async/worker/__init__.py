"""The worker: one small service a file, wired together in `services.py`."""
