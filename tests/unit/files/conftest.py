import pytest

from optimizer.errors import AdbanditError
from producer.files import FileOptions, read_file


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "file.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_file(path, FileOptions(**options))

    return read


@pytest.fixture
def refusal(read):
    def refusal(content, **options):
        with pytest.raises(AdbanditError) as caught:
            read(content, **options)
        return str(caught.value)

    return refusal


@pytest.fixture
def column():
    """One column of a log or of totals, across all chunks."""

    def column(parsed, name):
        parts = [getattr(chunk, name) for chunk in parsed.chunks()]
        return None if parts[0] is None else [cell for part in parts for cell in part]

    return column
