"""The errors that users are meant to read: the command line prints them without a traceback."""


class ActiveRmiError(Exception):
    """Work could not go on. The message names the cause and the cure."""


class InputError(ActiveRmiError, ValueError):
    """Something that the user gave is wrong, and nothing was written."""


class OutputError(ActiveRmiError, ValueError):
    """A simulation's output cannot be used."""


def needs_extra(extra: str, purpose: str) -> InputError:
    return InputError(f'{purpose} needs the {extra} extra. In a clone, run: pip install ".[{extra}]"')
