"""The hardware behind the figures."""

import os
import platform
import re
from pathlib import Path


def describe() -> str:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"Hardware: {_processor()}, {_cores()} cores shared with the database, {memory:.0f} GiB, "
        f"{platform.system()} {platform.machine()}."
    )


def _cores() -> int | None:
    # A container may be allowed fewer cores than its host has.
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return model[1] if model else platform.processor() or "unknown processor"
