"""A local page on which sliders explore a campaign's model. It needs the extra `view`."""

from active_rmi.viz.viewer.viewer import Viewer, view

__all__ = ["Viewer", "view"]
