import pytest

from tangentscope.cli.main import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command):
        code = main(command.split())
        return code, *capsys.readouterr()

    return run
