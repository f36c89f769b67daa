"""Keeps a run from being made by any other simulator than the campaign's."""

from collections.abc import Collection
from contextlib import suppress

from active_rmi.errors import ActiveRmiError, InputError
from active_rmi.io.sources import stamp
from active_rmi.simulation import (
    dependency_essences,
    named_files,
    run_version,
    simulator_code,
    simulator_sources,
    sources_read_at_start,
)
from active_rmi.store import Attempt
from active_rmi.store.manifest import load_manifest, save_dependencies


class SimulatorChanged(ActiveRmiError):
    """It halts the loop, and is not the run's fault."""


class Watch:
    """Is made before a simulation starts, and told of its end."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt, self._manifest = attempt, load_manifest(attempt.campaign)
        manifest, config = self._manifest, self._manifest.config
        self._saved = manifest.model_copy(deep=True)
        try:
            code, self._named = simulator_code(config), named_files(config)
        except InputError as error:  # a deck has gone
            raise SimulatorChanged(str(error)) from error
        self._files = self._named | code
        self._stamps = {name: stamp(file) for name, file in self._named.items()}
        manifest.dependencies = dependency_essences(config, code, manifest.checksums) | manifest.dependencies
        self.check()
        self._note_version()

    def check(self, ignoring: Collection[str] = ()) -> None:
        manifest, config = self._manifest, self._manifest.config
        files = {name: file for name, file in self._files.items() if name in manifest.dependencies}
        try:
            now = simulator_sources(config, manifest.checksums)
            now |= dependency_essences(config, files, manifest.checksums)
        except InputError as error:
            raise SimulatorChanged(str(error)) from error
        for name, text in (manifest.sources | manifest.dependencies).items():
            if now.get(name) != text and name not in ignoring:
                raise SimulatorChanged(f"{name} has {'changed' if name in now else 'gone'}.")

    def finish(self) -> None:
        """After a good run. A named file that it left untouched is an input, whereas a log has grown."""
        manifest = self._manifest
        # Nobody can tell which version a run has read of a file that was edited while it ran.
        self.check(ignoring=sources_read_at_start(manifest.config))
        with suppress(OSError):  # a full disk must not cost the result
            inputs = {
                name: file
                for name, file in self._named.items()
                if file.is_file() and file.stat().st_size and stamp(file) == self._stamps[name]
            }
            manifest.dependencies |= dependency_essences(manifest.config, inputs, manifest.checksums)
            if manifest != self._saved:
                save_dependencies(self._attempt.campaign, manifest)
                self._note_version()

    def _note_version(self) -> None:
        manifest = self._manifest
        self._attempt.note_version(run_version(manifest.config, manifest.sources, manifest.dependencies))
