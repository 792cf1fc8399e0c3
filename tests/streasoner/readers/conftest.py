import pytest

from streasoner.readers import read
from streasoner.readers.options import use_interface


@pytest.fixture(autouse=True)
def use_flag_names():
    """Messages name options as the CLI does, unless a test selects another interface."""
    with use_interface("cli"):
        yield


@pytest.fixture
def write_file(tmp_path):
    def write(content, name="flow.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def read_text(write_file):
    return lambda content, **options: read(write_file(content), **options)
