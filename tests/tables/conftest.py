import pytest

from entrofuse_models.tables import ReadOptions, read_table, spool, text_file


@pytest.fixture
def save(tmp_path):
    def save(text, name="data.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


@pytest.fixture
def read(save):
    return lambda text, **options: read_table(save(text), ReadOptions(**options))


@pytest.fixture
def small_blocks(monkeypatch):
    """Make a small file cross as many blocks and batches as a huge one."""
    monkeypatch.setattr(text_file, "BLOCK_CHARACTERS", 2000)
    monkeypatch.setattr(spool, "BATCH_CELLS", 1024)
