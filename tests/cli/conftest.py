import pytest


@pytest.fixture(autouse=True)
def in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small_chunks(monkeypatch):
    """Files of a few thousand rows then come in several chunks."""
    monkeypatch.setattr("classtally.cli.files.prediction_file.CHUNK_CELLS", 1)
