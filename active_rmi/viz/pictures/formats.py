"""Which files are pictures, and which frames and fields they show. This loads no matplotlib."""

from collections.abc import Sequence
from pathlib import Path

from active_rmi.data.fields import Layout
from active_rmi.errors import InputError
from active_rmi.viz.forms import is_trace
from active_rmi.viz.pictures.style import spread

STILLS, ANIMATION = (".png", ".pdf", ".svg"), ".gif"
UNSUPPORTED = (".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".eps", ".mp4", ".webm", ".mov", ".avi", ".mkv")
USUAL_COLUMNS, MOST_COLUMNS = 4, 12
USUAL_FRAMES, MOST_FRAMES = 101, 500
CHOICES = "End its name in .png, .pdf or .svg for a picture, or in .gif for an animation."


def is_picture(file: Path) -> bool:
    if file.suffix.lower() in UNSUPPORTED:
        raise InputError(f"Cannot write {file} in that format. {CHOICES}")
    return file.suffix.lower() in (*STILLS, ANIMATION)


def is_animation(file: Path) -> bool:
    return file.suffix.lower() == ANIMATION


def check_picture(file: Path, times: Sequence[float] | None) -> None:
    if not is_picture(file):
        raise InputError(f"{file} does not name a picture. {CHOICES}")
    most = MOST_FRAMES if is_animation(file) else MOST_COLUMNS
    if times is not None and len(times) > most:
        raise InputError(f"{file} has room for {most} times, not {len(times)}. Give fewer.")


def usual_times(file: Path, layout: Layout) -> list[float]:
    most = USUAL_FRAMES if is_animation(file) else USUAL_COLUMNS
    return (layout.t if is_trace(layout) else layout.t[spread(len(layout.t), most)]).tolist()


def chosen_fields(wanted: Sequence[str] | None, layout: Layout) -> list[str]:
    """A vector's name stands for its components."""
    check_fields(wanted, [*layout.names, *layout.vectors])
    return list(
        dict.fromkeys(part for name in wanted or layout.names for part in layout.vectors.get(name, [name]))
    )


def check_fields(wanted: Sequence[str] | None, known: Sequence[str]) -> None:
    for name in wanted or []:
        if name not in known:
            raise InputError(f"There is no field {name!r} to draw. The fields are {', '.join(known)}.")
