"""queuety-async beside other Python job queues. Start at `compare`."""
