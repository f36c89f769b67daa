"""The commands that look after a campaign's runs."""

import signal
import sys
from typing import Annotated

import typer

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


def stop(folder: Folder = DEFAULT_FOLDER) -> None:
    """End a running loop, from any machine, once its running simulations have finished."""
    from active_rmi.workflows.campaign import Campaign

    if Campaign.open(folder).stop():
        print("The loop will start nothing more, and end once its running simulations have.")
    else:
        print("No loop is running this campaign.")


def node(
    address: Annotated[str, typer.Argument(metavar="HOST:PORT", help="Where the cluster's head listens.")],
    head: Annotated[bool, typer.Option("--head", help="Be that head.")] = False,
    cores: Annotated[int | None, typer.Option(min=0, help="[default: all that it may use]")] = None,
    gpus: Annotated[int | None, typer.Option(min=0, help="[default: all that it sees]")] = None,
) -> None:
    """Serve as a node of a Ray cluster until ended. It needs RAY_AUTH_TOKEN, the same on every node."""
    from active_rmi.data.threads import available_cores
    from active_rmi.executors.ray.runtime import serve_node

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # which is its proper end
    serve_node(address, available_cores() if cores is None else cores, gpus, head=head)
