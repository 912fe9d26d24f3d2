from pathlib import Path

import pytest

from cbir_dist.errors import UsageError
from cbir_dist.settings import Settings, load_settings

ROOT = Path(__file__).parent.parent


def test_flags_beat_variables_which_beat_the_file(tmp_path, monkeypatch):
    (config := tmp_path / "cbir.toml").write_bytes(b"\xef\xbb\xbfworkers = 1\r\nport = 1\r\nactors = 1\r\n")
    monkeypatch.setenv("CBIR_PORT", "2")
    monkeypatch.setenv("CBIR_ACTORS", "2")
    settings = load_settings(config, actors=3, workers=None)
    assert (settings.workers, settings.port, settings.actors) == (1, 2, 3)


def test_paths_in_the_file_are_relative_to_the_file(tmp_path, monkeypatch):
    (config := tmp_path / "cbir.toml").write_text('index = "here"\nrecipe = "mine.toml"')
    monkeypatch.delenv("CBIR_INDEX")
    settings = load_settings(config)
    assert (settings.index, settings.recipe) == (tmp_path / "here", str(tmp_path / "mine.toml"))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("wrokers = 2", "wrokers"),
        ("workers = 'many'", "workers"),
        ("workers 2", "line 1"),
        ("milvus_uri = 'http://root:hunter2@db'", "CBIR_MILVUS_TOKEN"),
    ],
)
def test_a_bad_setting_is_named_and_a_secret_is_not(tmp_path, text, words):
    (config := tmp_path / "cbir.toml").write_text(text)
    with pytest.raises(UsageError, match=words) as caught:
        load_settings(config)
    assert "hunter2" not in str(caught.value)


def test_the_example_file_loads_and_the_docs_name_every_setting():
    load_settings(ROOT / "configs" / "cbir.toml")
    manual = (ROOT / "docs" / "settings.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name}`" not in manual] == []
