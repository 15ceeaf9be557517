"""The ``livegp`` command. Each subcommand is a module of the same name, imported only when it is needed."""

import atexit
import errno
import gc
from importlib import import_module
from typing import Any

import click

_COMMANDS = (
    "run",
    "watch",
    "accept",
    "serve",
    "forecast",
    "evaluate",
    "fit",
    "predict",
    "suggest",
    "inspect",
    "example",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(import_module(f"livegp.cli.{cmd_name}"), cmd_name) if cmd_name in _COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        """Show what the user can mend as a message, with no traceback."""
        try:
            return super().invoke(ctx)
        except (ValueError, ModuleNotFoundError) as error:
            raise click.ClickException(str(error)) from error
        except MemoryError as error:
            raise click.ClickException(f"Out of memory. Use fewer rows or columns, or allow more. {error}") from error
        except OSError as error:
            if error.errno == errno.EPIPE:
                raise  # click ends quietly when a reader such as `head` has left
            message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                message += " Free some space and run the command again. Files saved earlier are intact."
            raise click.ClickException(message) from error


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="\b\nExample:\n  livegp example --report co2.html\n  livegp run log.csv --time timestamp --target pressure",
)
@click.version_option(package_name="livegp", message="livegp %(version)s")
def main() -> None:
    """Gaussian processes that learn from live sensor data, with honest uncertainty and no tuning.

    Results go to standard output, and messages to standard error.
    """
    # Searching Numba's and SciPy's freshly imported objects for cycles takes a third of the start-up, and finds none.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
