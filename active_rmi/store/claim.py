"""One driver at a time for each campaign, and the way to ask it to stop."""

import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from active_rmi.errors import InputError
from active_rmi.io.atomic import read_json
from active_rmi.store.presence import present, who_is_present

BUSY = "is already running this campaign. Wait for it, end it with `stop`, or choose another --dir."


@dataclass(frozen=True)
class Claim:
    file: Path
    token: str  # new for each claim, so that a request to stop reaches no later one
    driver: str
    looping: bool

    @property
    def stop_file(self) -> Path:
        return self.file.with_name(f"{self.token}.stop")

    @property
    def is_held(self) -> bool:
        return (read_json(self.file) or {}).get("token") == self.token


def live_claims(campaign: Path) -> list[Claim]:
    return [
        Claim(file, held.get("token", ""), f"Process {held['pid']} on {held['host']}", bool(held.get("loop")))
        for file in _claim_files(campaign)
        if (held := who_is_present(file))
    ]


def running_loop(campaign: Path) -> Claim | None:
    return next((claim for claim in live_claims(campaign) if claim.looping), None)


def check_unclaimed(campaign: Path, own: Path | None = None) -> None:
    for claim in live_claims(campaign):
        if claim.file != own:
            raise InputError(f"{claim.driver} {BUSY}")


@contextmanager
def claimed(campaign: Path, *, looping: bool = False) -> Iterator[Claim]:
    """Hold the campaign. Claims are numbered, so of two drivers that find the last one dead, one wins."""
    folder = campaign / "drivers"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write in {campaign}: {error.strerror}.") from error
    earlier, requests = _claim_files(campaign), list(folder.glob("*.stop"))
    check_unclaimed(campaign)
    number = 1 + max((int(file.stem) for file in earlier), default=0)
    claim = Claim(folder / f"{number}.json", secrets.token_hex(8), "This process", looping)
    with ExitStack() as stack:
        try:
            stack.enter_context(present(claim.file, exclusive=True, token=claim.token, loop=looping))
        except FileExistsError as error:
            raise InputError(f"Another process {BUSY}") from error
        stack.callback(claim.stop_file.unlink, missing_ok=True)
        check_unclaimed(campaign, claim.file)  # a rival that counted at another moment has another number
        for file in (*earlier, *requests):
            file.unlink(missing_ok=True)
        yield claim


def _claim_files(campaign: Path) -> list[Path]:
    return [file for file in campaign.glob("drivers/*.json") if file.stem.isdigit()]
