"""Failures that the user can act on."""


class StreamidError(Exception):
    """The message names the cause and, where there is one, the remedy. Commands print it without a traceback."""


class AudioError(StreamidError):
    """One input cannot be used. Others may still be."""


def decoding_problem(error: Exception) -> str:
    """msgspec's message, with `$.rate` written as `rate`."""
    return str(error).replace("`$.", "`")
