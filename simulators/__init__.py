"""The built-in solvers and the adapters, imported as `active_rmi.simulators`."""
