import json

import pytest

from cli import decay


@pytest.fixture(autouse=True)
def in_a_lab_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "decay.yaml").write_text(json.dumps(decay.MODEL, indent=0))
    decay.write("run.csv", decay.readings())
