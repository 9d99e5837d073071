"""Workers and producers under random faults, checked against a journal kept outside the queue."""
