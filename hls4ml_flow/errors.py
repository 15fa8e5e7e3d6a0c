"""The one error that users are meant to see."""


class FlowError(Exception):
    """Bad input or a missing tool. The message names the cause and the remedy; commands exit 2."""
