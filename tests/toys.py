"""Quick simulators with known answers. Configs load them as users' own files."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

T, X, Y = np.linspace(0, 1, 6), np.linspace(0, 1, 16), np.linspace(0, 1, 8)
STUBBORN = "import signal, time; signal.signal(signal.SIGTERM, signal.SIG_IGN); time.sleep(600)"


def wave(params, workdir=None, seconds=0.0, log=None):
    """Smooth in `a` and `k`. `log` is a file that gets a line for each run that ends."""
    time.sleep(seconds)
    t, y, x = np.meshgrid(T, Y, X, indexing="ij")
    phase = params["k"] * x + y - t
    if log:
        with open(log, "a") as file:  # noqa: PTH123
            print(sorted(params.items()), file=file)
    return {
        "t": T,
        "x": X,
        "y": Y,
        "height": params["a"] * np.sin(phase),
        "slope": params["k"] * np.cos(phase),
    }


def chirp(params, workdir=None):
    """Far harder at high `k`, which a stationary GP's uncertainty cannot know."""
    return wave(params | {"k": 1 + params["k"] ** 4 / 20})


def ridge(params, workdir=None):
    """Far harder in a band of `k`, which no warp of the parameters can even out."""
    return wave(params | {"k": 2 + 3 * np.sin(2 * params["k"]) ** 9})


def faulty(params, workdir, fault, above=0.0):
    """Goes wrong in the named way wherever a > above."""
    output = wave(params)
    if params["a"] <= above:
        return output
    print("the solver's last words", file=sys.stderr, flush=True)
    match fault:
        case "raise":
            raise ZeroDivisionError("[bold]no[/bold] time step")
        case "segfault":
            os.kill(os.getpid(), signal.SIGSEGV)
        case "exit":
            os._exit(0)
        case "nan":
            output["height"][2, 3, 4] = np.nan
        case "shape":
            output["slope"] = output["slope"][:, :-1]
        case "hang":
            child = subprocess.Popen([sys.executable, "-c", STUBBORN], start_new_session=True)
            (workdir / "pids").write_text(f"{os.getpid()} {child.pid}")
            time.sleep(600)
    return output


def gated(params, workdir, folder):
    """Logs its start and end in `folder`, and lingers wherever a file there says so.

    `hold-<run>` or `hold-all` holds the simulation, and `hold-storing` the storing of its output.
    """
    run, attempt = int(workdir.parents[1].name), workdir.parent.name[-1]

    def linger(stage, *holds):
        with Path(folder, "log").open("a") as log:
            print(stage, run, attempt, os.getpid(), os.environ.get("NODE", "-"), file=log)
        while any(Path(folder, f"hold-{hold}").exists() for hold in holds):
            time.sleep(0.02)

    class Output(dict):
        def __iter__(self):  # the first thing that is asked of it, once the simulation is over
            linger("storing", "storing")
            return super().__iter__()

    child = subprocess.Popen(["sleep", "600"], start_new_session=True)
    (workdir / "child").write_text(str(child.pid))
    linger("started", run, "all")
    linger("finished")
    return Output(wave(params))


def unreliable(params, workdir, log):
    """One run in twenty crashes. `log` gets a line as each begins, and as its very last act."""
    output, run = wave(params), int(workdir.parents[1].name)
    ending = "crashed" if run % 20 == 7 else "finished"
    with Path(log).open("ab", buffering=0) as file:
        file.write(f"started {params['a']!r} {params['k']!r}\n".encode())
        time.sleep(0.1 * params["k"])
        file.write(f"{ending} {params['a']!r} {params['k']!r}\n".encode())
    if run % 40 == 7:
        os.kill(os.getpid(), signal.SIGSEGV)
    if ending == "crashed":
        raise FloatingPointError("the time step collapsed")
    return output


def short_at_first(params, workdir):
    """The first run stops early, as a code does that gives up."""
    frames = 3 if workdir.parents[1].name == "0000" else len(T)
    return {name: values if name in "xy" else values[:frames] for name, values in wave(params).items()}


def environment(params, workdir):
    (workdir / "threads").write_text(os.environ["NUMBA_NUM_THREADS"])
    (workdir / "gpus").write_text(os.environ.get("CUDA_VISIBLE_DEVICES", "all"))
    return wave(params)


def front(params, workdir=None, along="y"):
    """A slab whose rippled face moves at a speed that depends on its own neighbourhood, between mirrors."""
    t, y, x = np.linspace(0, 1, 7), (np.arange(48) + 0.5) / 48, (np.arange(32) + 0.5) / 32
    ripple = params["depth"] * np.cos(params["k"] * y + params["phase"])
    padded = np.pad(ripple, 2, mode="symmetric")
    speed = params.get("speed", 0.3) * (1 + 4 * np.convolve(padded, np.ones(5) / 5, mode="valid"))
    face = 0.25 + ripple + speed * t[:, None]
    filled = np.clip((face[:, :, None] - x) * 8 + 0.5, 0, 1)
    density = 2 * filled**2 * (3 - 2 * filled)
    ahead = (density > 0) * speed[:, None] * x
    sideways = (density > 0) * (padded[3:-1] - padded[1:-3])[:, None] * t[:, None, None]
    if along == "y":
        return {"t": t, "x": x, "y": y, "density": density, "velocity_x": ahead, "velocity_y": sideways}
    fields = {"density": density, "velocity_x": sideways, "velocity_y": ahead}
    return {"t": t, "x": y, "y": x} | {name: values.swapaxes(1, 2) for name, values in fields.items()}


def front_start(params, along="y"):
    return {"density": front(params, along=along)["density"][0]}
