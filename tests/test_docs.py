"""The manual against the product."""

import ast
import pkgutil
import re
import shlex
import shutil
from pathlib import Path

import click
import pytest
from click.shell_completion import ShellComplete

from rgbd_data.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "benchmarks/README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def commands(group=main, path=()):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from commands(command, (*path, name))
        else:
            yield (*path, name), command


def assert_options_exist(line):
    words = shlex.split(line, comments=True)[1:]
    (command,) = (command for path, command in commands() if tuple(words[: len(path)]) == path)
    known = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
    assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known | {"--help"}, line


@pytest.mark.slow
def test_the_api_page_runs(tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "models", tmp_path / "models")
    monkeypatch.chdir(tmp_path)
    code = "\n".join(python_blocks(ROOT / "docs/api.md"))
    for full, small in {
        "16000": "20",
        "(640, 480)": "(128, 96)",
        "minutes=30": "epochs=1, pretrained=False",
    }.items():
        code = code.replace(full, small)
    exec(code, names := {})
    assert capsys.readouterr().out.startswith("20 {'brace': ")
    assert names["found"].box_xyxy.shape[1:] == (4,)


@each_page
def test_what_a_page_imports_and_names_exists(page):
    for node in ast.walk(ast.parse("\n".join(python_blocks(page)))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("rgbd_data"):
            assert all(pkgutil.resolve_name(f"{node.module}.{alias.name}") for alias in node.names)
    assert all(map(pkgutil.resolve_name, re.findall(r"`(rgbd_data(?:\.\w+)+)`", page.read_text("utf-8"))))


@each_page
def test_a_page_uses_only_real_options_and_links(page):
    text = page.read_text("utf-8")
    for line in re.findall(
        r"^rgbd-data (?!-).*", "".join(text.replace("\\\n", " ").split("```")[1::2]), re.M
    ):
        assert_options_exist(line)
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", text):
        assert (page.parent / target).exists(), target


@pytest.mark.parametrize("path", [path for path, _ in commands()], ids=" ".join)
def test_each_help_has_an_example_of_real_options(path):
    examples = re.findall(r"^\s*(rgbd-data .*)", dict(commands())[path].help, re.M)
    assert examples
    for line in examples:
        assert_options_exist(line)


def test_the_manual_names_every_option():
    named = set(re.findall(r"--[\w-]+", "".join(page.read_text("utf-8") for page in PAGES)))
    options = ([*one.opts, *one.secondary_opts] for _, command in commands() for one in command.params)
    assert [names for names in options if names[0].startswith("--") and named.isdisjoint(names)] == []


@pytest.mark.parametrize("name", ["synth", "train-detector"])
def test_a_long_help_lists_every_option_under_a_topic(cli, name):
    by_topic, other = cli(name, "--help").stdout.split("Other:")
    assert re.findall(r"--[\w-]+", other) == ["--help"]
    assert all(f"\n  {option.opts[0]}" in by_topic for option in main.commands[name].params)


def test_the_shell_completes_commands_and_choices():
    def complete(*words):
        return [
            item.value
            for item in ShellComplete(main, {}, "rgbd-data", "").get_completions(list(words[:-1]), words[-1])
        ]

    assert complete("train-") == ["train-compositor", "train-detector"]
    assert complete("synth", "--sensor", "k") == ["kinect"]
