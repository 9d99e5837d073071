"""Each feature against our own plain job, and the queue at scale."""
