"""Messages of commands whose real output is their files."""

import os
import sys
from contextlib import suppress

from typer import echo


def say(text: str, *, err: bool = False) -> None:
    """Print `text`, on stderr if `err`. If it cannot be, as into a closed pipe, carry on."""
    try:
        echo(text, err=err)
    except OSError:
        # What is left in the stream's buffer would fail again at exit.
        with suppress(OSError), open(os.devnull, "wb") as null:  # noqa: PTH123
            os.dup2(null.fileno(), (sys.stderr if err else sys.stdout).fileno())
