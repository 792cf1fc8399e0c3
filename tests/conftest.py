import os
from pathlib import Path

import pytest

os.environ["STREASONER_CHRONOS_MODEL"] = "none"  # so that forecasts in tests do not load Chronos
# The hub client passes this to a socket, which rejects timeouts of more than about 24 days.
os.environ["HF_HUB_ETAG_TIMEOUT"] = str(min(int(os.environ.get("HF_HUB_ETAG_TIMEOUT", 10)), 600))


@pytest.fixture(scope="session")
def shared_data():
    """The directory of outside data beside the checkout."""
    directory = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("no ../shared/data beside the checkout")
    return directory
