"""Starter files for each kind of backend, copied from the package's examples."""

from pathlib import Path

from active_rmi.config.loading import PRESET_FOLDER
from active_rmi.errors import InputError

EXAMPLES = PRESET_FOLDER / "examples"
BASES = {"slurm": "executable", "cluster": "executable"}  # these add their table to another kind's files


def kinds() -> list[str]:
    return sorted(config.parent.name for config in EXAMPLES.glob("*/*.toml"))


def scaffold(kind: str, folder: Path) -> list[Path]:
    """The files written, the config first. Nothing is overwritten."""
    kind = kind.lower()
    if kind not in kinds():
        raise InputError(f"{kind!r} is not one of the kinds: {', '.join(kinds())}.")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a folder.")
    texts = {folder / f"{kind}.toml": b""}
    for example in filter(None, (BASES.get(kind), kind)):
        for file in sorted(filter(Path.is_file, (EXAMPLES / example).iterdir())):
            target = folder / (f"{kind}.toml" if file.suffix == ".toml" else file.name)
            texts[target] = texts.get(target, b"") + file.read_bytes()
    if taken := [file for file in texts if file.exists()]:
        raise InputError(f"{taken[0]} exists already. Give another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for file, text in texts.items():
        file.write_bytes(text)
    return list(texts)
