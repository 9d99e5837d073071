"""Every change to a job but those of an insert and an exchange.

The rules are written here once, as procedures on a `UnitOfWork`. Each locks only the jobs,
workflows and gates that it changes, in the order that `locking.py` states.
"""
