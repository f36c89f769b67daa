"""One attempt, as seen from inside its own process: simulate, check, publish."""

import traceback

from active_rmi.errors import ActiveRmiError
from active_rmi.simulation import load_simulator
from active_rmi.store import Attempt, Store


def carry_out(attempt: Attempt) -> None:
    """Publish the run or record why it failed. An error in storing it is not its fault, and is raised."""
    store = Store(attempt.campaign)
    run = store.run(attempt.run_id)
    try:
        fields = store.config.output.read(load_simulator(store.config)(dict(run.params), attempt.workdir))
    except ActiveRmiError as error:
        attempt.fail(str(error))
    except BaseException as error:
        traceback.print_exc()
        attempt.fail(f"{type(error).__name__}: {error}"[:2000])
    else:
        try:
            store.publish(run, fields)
        except ActiveRmiError as error:
            attempt.fail(str(error))
