"""The `rgbd-data` command. Command modules import heavy libraries only inside the command that runs."""

import io
import logging
import re
import sys
from typing import Any

import click

from rgbd_data import __version__
from rgbd_data.cli import audit, detector, evaluate, export, imports, outdoor, synth
from rgbd_data.errors import InputError

_NO_MEMORY = "can't allocate memory|out of memory|Insufficient memory|bad_alloc"


class _Toolkit(click.Group):
    """Turns faults that the user can mend into one line and exit status 1."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{place}{error.strerror or error}") from error
        except Exception as error:  # NumPy, PyTorch and OpenCV each have their own kind for this
            if isinstance(error, MemoryError) or re.search(_NO_MEMORY, str(error)):
                raise click.ClickException(
                    "there is not enough memory; close other programs, or lower --size, --batch or --workers"
                ) from error
            raise


@click.group(cls=_Toolkit, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__)
def main() -> None:
    """From CAD files to an RGB-D detector, and from labelled photos to an RGB-D dataset."""
    if isinstance(
        sys.stdout, io.TextIOWrapper
    ):  # on Windows, a redirected stream has no code for most letters
        sys.stdout.reconfigure(errors="backslashreplace")
    log = logging.getLogger("rgbd_data")
    log.handlers = [logging.StreamHandler()]
    log.setLevel(logging.INFO)


for _module in (synth, imports, outdoor, detector, evaluate, export, audit):
    for _command in _module.COMMANDS:
        main.add_command(_command)
