"""What users define: jobs, handlers, their options and their payloads."""
