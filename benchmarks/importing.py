"""How long `import` takes beside the library that reads the same files, and its memory as the runs grow.

python -m benchmarks.importing
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pyvista
import xarray

from benchmarks.results import save

COUNTS, FRAMES, SIDE = (16, 64), 10, 200
IMPORT = """from active_rmi import Campaign
Campaign('c', {'parameters': {'a': {'low': 0, 'high': 99}}}).import_runs('runs.csv')"""
READS = {
    "pvd": """import pyvista, glob
for file in glob.glob('*.pvd'):
    series = pyvista.get_reader(file)
    for time in series.time_values:
        series.set_active_time_value(time); series.read()""",
    "nc": "import xarray, glob\nfor file in glob.glob('*.nc'): xarray.load_dataset(file)",
}


def write(folder: Path, kind: str, count: int) -> None:
    """Two fields in single precision, compressed as each library does by default or most often."""
    axis, times = np.linspace(0, 1, SIDE), np.arange(FRAMES)
    u = np.sin(9 * np.hypot(axis, axis[:, None]) - times[:, None, None]).astype(np.float32)
    if kind == "nc":
        data = xarray.Dataset(
            {name: (list("tyx"), u**power) for name, power in (("u", 1), ("v", 2))},
            {"t": times, "x": axis, "y": axis},
        )
        data.to_netcdf(folder / "run", encoding={name: {"zlib": True} for name in "uv"})
    else:
        mesh = pyvista.RectilinearGrid(axis, axis, np.zeros(1)).triangulate()
        for frame in times:
            mesh["u"], mesh["v"] = u[frame].ravel(), u[frame].ravel() ** 2
            mesh.save(folder / f"{frame}.vtu")
        rows = "".join(f'<DataSet timestep="{frame}" file="{frame}.vtu"/>' for frame in times)
        (folder / "run").write_text(f'<VTKFile type="Collection"><Collection>{rows}</Collection></VTKFile>')
    for run in range(count):
        (folder / f"{run}.{kind}").hardlink_to(folder / "run")
    (folder / "runs.csv").write_text("a,folder\n" + "".join(f"{run},{run}.{kind}\n" for run in range(count)))


def measured(code: str, folder: Path) -> tuple[float, float]:
    """Seconds, start-up included, and the most gigabytes that all its processes held."""
    began, most, process = time.monotonic(), 0, psutil.Popen([sys.executable, "-c", code], cwd=folder)
    while process.poll() is None:
        with suppress(psutil.Error):
            most = max(
                most, sum(own.memory_info().rss for own in (process, *process.children(recursive=True)))
            )
        time.sleep(0.1)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, code)
    return time.monotonic() - began, most / 1e9


if __name__ == "__main__":
    record = {}
    for kind, count in ((kind, count) for kind in READS for count in COUNTS):
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder), kind, count)
            (library, _), (ours, memory) = (measured(code, Path(folder)) for code in (READS[kind], IMPORT))
        record[f"{kind} {count}"] = {
            "library": library,
            "import": ours,
            "ratio": ours / library,
            "gigabytes": memory,
        }
        print(kind, count, record[f"{kind} {count}"], flush=True)
    save("importing", record)
