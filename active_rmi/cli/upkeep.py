"""The commands that look after a campaign's runs."""

from collections.abc import Callable

from active_rmi.cli.options import DEFAULT_FOLDER, ConfigName, Folder
from active_rmi.cli.status import describe


def reread(folder: Folder = DEFAULT_FOLDER, config: ConfigName = None) -> None:
    """Read every finished run's output again, with no new simulation."""
    from active_rmi.store import Store
    from active_rmi.workflows.campaign import Campaign

    campaign = Campaign(folder, config or Store(folder).config)
    print(f"Read {len(campaign.reread())} runs again.")
    print(describe(campaign.status()))


def cancel(folder: Folder = DEFAULT_FOLDER) -> None:
    """End the batch jobs that a stopped campaign left in the queue."""
    from active_rmi.workflows.campaign import Campaign

    print(f"Cancelled {Campaign.open(folder).cancel()} jobs. Their runs stay pending, for `loop` to submit.")


COMMANDS: tuple[Callable[..., None], ...] = (reread, cancel)
