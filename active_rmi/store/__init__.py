"""The campaign folder: the only durable state."""

from active_rmi.store.attempt import Attempt, RawOutput
from active_rmi.store.claim import Claim, check_unclaimed, claimed, running_loop
from active_rmi.store.folder import Store
from active_rmi.store.manifest import Manifest

__all__ = ["Attempt", "Claim", "Manifest", "RawOutput", "Store", "check_unclaimed", "claimed", "running_loop"]
