"""The exception for errors that a user can correct."""


class InputError(ValueError):
    """Invalid input. The message names the source, the location and the cause; the CLI prints it and exits with 2."""


class DivergenceError(InputError):
    """Training produced a loss or weights that are not finite."""
