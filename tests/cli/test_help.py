import re

import click
import pytest

from tests.cli.lines import calls, contexts, parse

every_command = pytest.mark.parametrize("context", list(contexts()), ids=lambda one: one.command_path)


@pytest.fixture(autouse=True)
def narrow_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


@every_command
def test_every_help_has_examples_of_its_own_that_parse(context):
    examples = re.search(r"^  Example.*:\n((?:    .*\n)+)", context.get_help(), re.MULTILINE)[1].splitlines()
    for example in examples:
        (words,) = calls(example)
        assert parse(words).command_path.startswith(context.command_path)


@every_command
def test_every_help_fits_80_columns_and_explains_every_option(context):
    page = context.get_help()
    assert max(map(len, page.splitlines())) <= 80
    for one in context.command.params:
        if isinstance(one, click.Option):
            assert one.help.endswith(".") and one.opts[-1] in page and (one.envvar or "") in page
    if context.parent:
        summary = context.command.help.splitlines()[0]
        assert summary.endswith(".") and summary in context.parent.get_help()
