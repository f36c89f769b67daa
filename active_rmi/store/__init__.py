"""The campaign folder: the only durable state."""

from active_rmi.store.attempt import Attempt, RawOutput
from active_rmi.store.claim import claimed
from active_rmi.store.folder import Manifest, Store

__all__ = ["Attempt", "Manifest", "RawOutput", "Store", "claimed"]
