from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """Real data sets with reference fits, which their licences keep out of the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("there is no ../shared/data")
    return folder
