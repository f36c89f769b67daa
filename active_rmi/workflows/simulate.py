"""One simulation outside any campaign."""

import shutil
import tempfile
from collections.abc import Mapping
from contextlib import closing

from active_rmi.config import DEFAULT_PRESET, ConfigSource, load_config
from active_rmi.config.schema import available_cores
from active_rmi.data.fields import Fields
from active_rmi.data.run import Proposal
from active_rmi.data.runfile import read_fields
from active_rmi.errors import ActiveRmiError
from active_rmi.executors.slot import Slot
from active_rmi.simulation import check_simulator
from active_rmi.store import Manifest, Store
from active_rmi.workflows.dispatcher import describe_failure


def simulate(
    params: Mapping[str, object], config: ConfigSource = DEFAULT_PRESET, *, cores: int | None = None
) -> Fields:
    """Run the config's simulator once, just as the loop would, by default on every core."""
    settings = load_config(config)
    point = settings.space.parse(params)
    check_simulator(settings)
    store = Store(tempfile.mkdtemp(prefix="active-rmi-"))
    store.save_manifest(Manifest(config=settings))
    attempt = store.new_attempt(store.add(Proposal(point, "user")).id)
    with closing(Slot(cores or available_cores())) as slot:
        slot.run(attempt)
    file = store.run(attempt.run_id).file
    if file is None:
        raise ActiveRmiError(describe_failure(attempt))  # the folder stays, as evidence
    fields = read_fields(file)
    shutil.rmtree(store.folder)
    return fields
