"""From a request for a job to its stored row."""
