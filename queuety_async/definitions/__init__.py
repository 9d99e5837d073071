"""What a job's code declares: its name, payload, result, settings and limits."""
