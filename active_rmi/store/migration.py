"""Brings a campaign of format 1 to format 2. Each step is one rename, so a kill at any moment loses nothing.

Format 1 cropped each result to the times in layout.json, and kept a longer run whole beside it. Its results
are valid in format 2 as they are, so a campaign can be read before, during and after this.
"""

from active_rmi.store.folder import Store
from active_rmi.store.repair import is_damaged, set_aside


def migrate(store: Store) -> None:
    """The caller then saves the manifest, whose format says that this is done."""
    for whole in store.folder.glob("runs/*/uncropped.h5"):
        if is_damaged(whole):
            set_aside(whole, "Its run keeps the shorter times.")
        elif (result := whole.with_name("result.h5")).exists():
            whole.replace(result)
    (store.folder / "layout.json").unlink(missing_ok=True)
