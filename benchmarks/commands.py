"""Runs the command line as users do, and measures it."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CAP = 6 * 10**9


def cap() -> None:
    """On all the memory that a process may write to, touched or not."""
    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))


def command(*words: object, capped: bool = True) -> dict:
    """Memory and core time leave out any Ray that it starts, and memory is never less than this process's."""
    began = time.perf_counter()
    line = [sys.executable, "-m", "active_rmi", *map(str, words)]
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(line, stdout=output, preexec_fn=cap if capped else None)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, line
        record = {"seconds": time.perf_counter() - began, "peak_gb": usage.ru_maxrss * 1024 / 1e9}
        record["core_seconds"] = usage.ru_utime + usage.ru_stime
        output.seek(0)
        if words[0] == "evaluate" and "--json" in words:
            scores = json.load(output)
            record |= {
                name: scores[name] for name in ("model", "mean_error", "nearest_run_mean_error", "coverage")
            }
    print(words[0], record, flush=True)
    return record


def linked(folder: Path, some: list) -> Path:
    folder.mkdir()
    for index, run in enumerate(some):
        (folder / f"simulation_{index:04d}.h5").symlink_to(run.file)
    return folder
