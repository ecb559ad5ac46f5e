import gc
from pathlib import Path

import pytest

gc.set_threshold(100_000)  # as the command does


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="run the tests marked slow as well")


def pytest_collection_modifyitems(config, items):
    # The longest file goes first, so that the workers finish together.
    items.sort(key=lambda item: item.path.name != "test_walkthroughs.py")
    if not config.getoption("--slow"):
        config.hook.pytest_deselected(items=[item for item in items if is_slow(item)])
        items[:] = [item for item in items if not is_slow(item)]


def is_slow(item):
    mark = item.get_closest_marker("slow")
    return mark and not any(item.name.endswith(f"[{case}]") for case in mark.kwargs.get("but", []))


@pytest.fixture(scope="session")
def shared_data():
    """Real data sets with reference fits, which their licences keep out of the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("there is no ../shared/data")
    return folder
