"""Every change to a job but its insertion, its claim and a plain completion.

The rules are written here once, as procedures that run while no other process coordinates. So
they can be read as single-threaded code, and a job that uses no feature never meets them.
"""
