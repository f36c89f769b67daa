"""Work on Ray. Only `runtime` imports it."""

from active_rmi.executors.ray.executor import RayExecutor

__all__ = ["RayExecutor"]
