"""One simulation outside any campaign."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from active_rmi.config import DEFAULT_PRESET, Config, ConfigSource, load_config
from active_rmi.data.common_layout import on_own_layout
from active_rmi.data.fields import Fields
from active_rmi.data.run import Proposal
from active_rmi.data.space import Params
from active_rmi.data.threads import available_cores
from active_rmi.errors import ActiveRmiError
from active_rmi.executors.slot import Slot
from active_rmi.io.runfile import read_fields
from active_rmi.simulation import check_simulator
from active_rmi.store import Attempt, Manifest, Store
from active_rmi.workflows.loop.dispatcher import describe_failure


def simulate(
    params: Mapping[str, object], config: ConfigSource = DEFAULT_PRESET, *, cores: int | None = None
) -> Fields:
    """Run the config's simulator once on this machine, just as the loop would.

    Args:
        params: A value for each parameter.
        config: A preset's name, a TOML file or a dict.
        cores: Threads for the simulator. By default, all.
    """
    settings = load_config(config)
    point = settings.space.rounded(settings.space.parse(params))
    check_simulator(settings)
    with closing(Slot(cores or available_cores())) as slot, trial(settings, point, slot.run) as (_, file):
        return kept_fields(settings, file)


def kept_fields(config: Config, result: Path) -> Fields:
    """A run with the fields, times and grid that `[output]` asks for."""
    run = read_fields(result)
    run = run.resampled(on_own_layout(run.layout, config.output))
    return Fields(run.layout.with_units(config.output.units), run.values)


@contextmanager
def trial(
    config: Config, point: Params, run: Callable[[Attempt], object], place: Path | None = None
) -> Iterator[tuple[Attempt, Path]]:
    """A completed attempt and its result, in a temporary folder. After trouble it stays, as evidence."""
    store = Store(tempfile.mkdtemp(prefix="active-rmi-", dir=place))
    store.save_manifest(Manifest(config=config))
    attempt = store.new_attempt(store.add(Proposal(point, "user")).id)
    run(attempt)
    store.review()
    file = store.run(attempt.run_id).file
    if file is None:
        raise ActiveRmiError(describe_failure(attempt))
    yield attempt, file
    shutil.rmtree(store.folder)
