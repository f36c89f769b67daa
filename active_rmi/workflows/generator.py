"""The learner as a `gest-api` generator, for libEnsemble and other drivers of that standard."""

from pathlib import Path
from typing import Any

from gest_api import Generator
from gest_api.vocs import VOCS, ContinuousVariable

from active_rmi.config import ConfigSource, load_config
from active_rmi.errors import InputError, OutputError
from active_rmi.workflows.campaign import Campaign
from active_rmi.workflows.exchange.entries import read_output
from active_rmi.workflows.exchange.external import ExternalResults

PATH_OUTPUT = "folder"


class FieldGenerator(Generator):
    """Suggests points for a campaign in `folder`, and stores their results there.

    The variables are the parameters. The outputs are either the arrays that a simulator returns, or
    one named `folder`: a run's folder or file, read as `import` reads it. `config` gives everything else.
    """

    def __init__(
        self, vocs: VOCS, folder: Path | str, config: ConfigSource | None = None, **settings: Any
    ) -> None:
        super().__init__(vocs)
        self.vocs = vocs
        parameters = {name: _parameter(name, variable) for name, variable in vocs.variables.items()}
        if config is None or isinstance(config, dict):
            config = {"parameters": parameters} | (config or {})
        given = load_config(config)
        bounds = {name: _values(p.model_dump()) for name, p in given.parameters.items()}
        if bounds != {name: _values(p) for name, p in parameters.items()}:
            raise InputError(f"The variables must be the config's parameters, with their bounds: {bounds}.")
        self.campaign = Campaign(folder, given, **settings)

    def _validate_vocs(self, vocs: VOCS) -> None:
        if vocs.constraints:
            raise InputError(
                "This generator takes no constraints on outputs. Those on parameters go in the config."
            )
        if not vocs.output_names:
            raise InputError(f"Name the fields as observables, or give one observable named {PATH_OUTPUT}.")

    def suggest(self, num_points: int | None = None) -> list[dict[str, Any]]:
        count = 1 if num_points is None else num_points
        runs = self.campaign.ask(count) if count else []
        if len(runs) < count:
            raise InputError(f"The space is exhausted: {len(runs)} points were left, and {count} asked for.")
        constants = {name: constant.value for name, constant in self.vocs.constants.items()}
        return [run.params | constants for run in runs]

    def ingest(self, results: list[dict[str, Any]]) -> None:
        """Output that cannot be used, such as NaN, makes a failed run. A known result is passed over."""
        campaign, space = self.campaign, self.campaign.config.space
        for result in results:
            params = space.parse({name: result[name] for name in space.names})
            known = ExternalResults(campaign.store, space).find(params)
            if known and known.file:
                continue
            try:
                campaign.tell(params, self._output(result))
            except OutputError as error:
                campaign.tell(params, failure=str(error))

    def _output(self, result: dict[str, Any]) -> Any:
        if PATH_OUTPUT not in self.vocs.output_names:
            return {name: result.get(name) for name in self.vocs.output_names}
        if not result.get(PATH_OUTPUT):
            raise OutputError(f"the result names no {PATH_OUTPUT}")
        return read_output(Path(result[PATH_OUTPUT]), self.campaign.config)


def _values(parameter: dict[str, Any]) -> object:
    return sorted(parameter["choices"]) if "choices" in parameter else (parameter["low"], parameter["high"])


def _parameter(name: str, variable: Any) -> dict[str, Any]:
    if isinstance(variable, ContinuousVariable):
        return {"low": variable.domain[0], "high": variable.domain[1]}
    values = variable.values
    if all(isinstance(value, str) for value in values):
        return {"choices": sorted(values)}
    if not all(isinstance(value, int) for value in values) or max(values) - min(values) + 1 != len(values):
        raise InputError(f"The discrete variable {name} must take names, or consecutive whole numbers.")
    return {"low": min(values), "high": max(values), "integer": True}
