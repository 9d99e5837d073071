"""Durable workflows: an `async def` that is replayed from its recorded steps."""
