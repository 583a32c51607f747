import families
import pytest

from cubemt import Translator

T5_SMALL = "google-t5/t5-small"


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Small random checkpoints made by transformers, by family."""
    root = tmp_path_factory.mktemp("families")

    def folder(name):
        if not (root / name).exists():
            families.build(name, root / name)
        return root / name

    return folder


@pytest.fixture(scope="session")
def t5():
    return Translator(T5_SMALL, source="en", target="de", threads=2)


@pytest.fixture
def cli(monkeypatch, capfd):
    """Run the command in this process, and return its exit status, stdout and stderr."""
    from cubemt.cli.main import run

    def call(*arguments):
        monkeypatch.setattr("sys.argv", ["cubemt", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            run()
        out, err = capfd.readouterr()
        code = stop.value.code
        return (1, out, f"{err}{code}\n") if isinstance(code, str) else (code or 0, out, err)

    return call
