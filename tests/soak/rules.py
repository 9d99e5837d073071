"""What the soak's processes and its checker agree on."""

LEASE = 3
WORKERS = 4
PRODUCERS = 2
FAN_OUT = 3
GROUP_LIMIT = 2
WRITES = "soak_writes"
COLLECT_SIZE = 16
