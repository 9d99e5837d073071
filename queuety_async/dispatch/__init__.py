"""From a dispatch call to a stored job."""
