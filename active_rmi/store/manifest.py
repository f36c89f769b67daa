"""A campaign's settings, and the record of the simulator that its runs are of."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from active_rmi.config import Config
from active_rmi.errors import InputError
from active_rmi.io.atomic import DamagedFile, read_json, write_json
from active_rmi.io.sources import Checksums
from active_rmi.store.relocation import relocate_imports, relocated_config, saved_location

FORMAT_VERSION = 2
MANIFEST_FILE = "campaign.json"
DEPENDENCY_FILE = "dependencies.json"  # apart, since workers add to it
DEPENDENCY_KEYS = {"dependencies", "checksums"}


class Manifest(BaseModel):
    model_config = ConfigDict(defer_build=True)

    format: int = FORMAT_VERSION
    config: Config
    budget: int = 0
    sources: dict[str, str] = {}  # the essence of each file that the config lists for the simulator
    dependencies: dict[str, str] = {}  # and of each that runs were found to rely on besides
    checksums: Checksums = {}


def load_manifest(folder: Path) -> Manifest:
    """The paths in its config lead to where their files are now."""
    file = folder / MANIFEST_FILE
    if not file.is_file():
        raise InputError(f"There is no campaign in {folder}. Check --dir, or start one with `loop`.")
    try:
        record = read_json(file)
        if record["format"] > FORMAT_VERSION:
            raise InputError(f"{folder} was written by a newer active-rmi. Upgrade to open it.")
        record["config"] = relocated_config(record["config"], saved_location(record, folder), folder)
        return Manifest.model_validate(record | (read_json(folder / DEPENDENCY_FILE) or {}))
    except DamagedFile as error:
        raise InputError(str(error)) from error
    except (AttributeError, KeyError, TypeError, ValidationError) as error:
        raise InputError(f"{file} is damaged: {error}") from error


def save_manifest(folder: Path, manifest: Manifest) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if earlier := read_json(folder / MANIFEST_FILE):
        relocate_imports(saved_location(earlier, folder), folder)
    save_dependencies(folder, manifest)
    record = manifest.model_dump(mode="json", exclude=DEPENDENCY_KEYS)
    write_json(folder / MANIFEST_FILE, record | {"location": str(folder)})


def save_dependencies(folder: Path, manifest: Manifest) -> None:
    record, file = manifest.model_dump(include=DEPENDENCY_KEYS), folder / DEPENDENCY_FILE
    if any(record.values()) or file.exists():
        write_json(file, record)
