"""The CPU quota and memory limit that a container or a batch job sets, under cgroup v1 or v2."""

import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

MOUNT = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")


def cpu_quota() -> float:
    """In cores, and infinite if there is none."""
    pairs = (
        _words(group / "cpu.max") or _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
        for group in _groups("cpu")
    )
    return min((int(pair[0]) / int(pair[1]) for pair in pairs if _is_limit(pair)), default=math.inf)


def memory_limit() -> float:
    """In bytes, and infinite if there is none."""
    limits = (
        _words(group / "memory.max") or _words(group / "memory.limit_in_bytes") for group in _groups("memory")
    )
    return min((int(limit[0]) for limit in limits if _is_limit(limit)), default=math.inf)


def _groups(controller: str) -> Iterator[Path]:
    """This process's group and all above it, since a limit on any of them binds."""
    for line in _text(MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # v2 names no controller
            root, own = MOUNT / controller if controllers else MOUNT, PurePosixPath(path.lstrip("/"))
            yield from (root / group for group in (own, *own.parents))


def _is_limit(words: list[str]) -> bool:
    return bool(words) and words[0].isdecimal()  # "max" and -1 mean none


def _words(file: Path) -> list[str]:
    return _text(file).split()


def _text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8")
    except OSError:
        return ""
