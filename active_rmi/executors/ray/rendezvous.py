"""The store through which torch's workers find each other."""

from collections.abc import Callable
from typing import Any, Self

from torch.distributed import Store


class RayStore(Store):
    """Passes each request to an actor, under Ray's token. torch's TCPStore would answer anyone."""

    def __init__(self, ask: Callable[..., Any]) -> None:
        super().__init__()
        self._ask = ask

    def set(self, *arguments: Any) -> None:
        self._ask("set", *arguments)

    def get(self, *arguments: Any) -> bytes:
        return self._ask("get", *arguments)

    def add(self, *arguments: Any) -> int:
        return self._ask("add", *arguments)

    def check(self, *arguments: Any) -> bool:
        return self._ask("check", *arguments)

    def wait(self, *arguments: Any) -> None:
        self._ask("wait", *arguments)

    def clone(self) -> Self:
        return self
