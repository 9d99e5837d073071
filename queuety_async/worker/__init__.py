"""The worker: one small service a file, put together in `worker.py`."""
