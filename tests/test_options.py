"""What all the commands' options have in common."""

import pytest
from typer.core import TyperOption
from typer.main import get_command

from cubemt.cli.main import app

COMMANDS = get_command(app).commands


@pytest.mark.parametrize("name", COMMANDS)
def test_no_option_drops_a_value(cli, name, monkeypatch):
    calls = []
    monkeypatch.setattr(type(COMMANDS[name]), "invoke", lambda _, ctx: calls.append(ctx.params))
    options = [own for own in COMMANDS[name].params if isinstance(own, TyperOption)]
    arguments = ["1" for own in COMMANDS[name].params if own not in options]
    for option in (own for own in options if not own.is_flag):
        others = [f"{own.opts[0]}=1" for own in options if own.required and own is not option]
        twice = (f"{option.opts[0]}=1", option.opts[-1], "2")
        status, _, err = cli(name, *arguments, *others, *twice)
        if option.multiple:
            assert status == 0 and len(calls.pop()[option.name]) == 2
        else:
            assert status == 1 and option.opts[0] in err and "takes one value" in err
            assert not calls


def test_a_repeated_flag_and_a_value_that_looks_like_an_option_are_fine(cli):
    _, _, err = cli("translate", "--raw", "--raw", "-i", "-i", "-m", "./none")
    assert "takes one value" not in err and "-i" in err
