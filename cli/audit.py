"""`rgbd-data check` and `rgbd-data view`."""

import click

COMMANDS: list[click.Command] = []
