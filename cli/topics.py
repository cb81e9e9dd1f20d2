"""A command whose `--help` lists its options by topic."""

from collections.abc import Mapping, Sequence
from typing import Any

import click


class TopicCommand(click.Command):
    """`topics` maps each heading to the names of its options. Any others are listed last."""

    def __init__(self, *arguments: Any, topics: Mapping[str, Sequence[str]], **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.topics = topics

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        records = {option.opts[0].lstrip("-"): option.get_help_record(ctx) for option in self.get_params(ctx)}
        sections = {heading: [records.pop(name) for name in names] for heading, names in self.topics.items()}
        for heading, rows in (sections | {"Other": list(records.values())}).items():
            with formatter.section(heading):
                formatter.write_dl([row for row in rows if row], col_max=24)
