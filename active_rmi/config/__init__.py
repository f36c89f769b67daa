"""A campaign's settings: what they are, and how they are read from TOML."""

from active_rmi.config.execution import Execution
from active_rmi.config.loading import DEFAULT_PRESET, ConfigSource, load_config, override, presets
from active_rmi.config.schema import Config, LearnerSettings, Physics, SimulatorSettings

__all__ = [
    "DEFAULT_PRESET",
    "Config",
    "ConfigSource",
    "Execution",
    "LearnerSettings",
    "Physics",
    "SimulatorSettings",
    "load_config",
    "override",
    "presets",
]
