"""Inspecting and managing the queue."""
