import pytest

from irt_stan.errors import InputError, IrtStanError
from irt_stan.store.folder import (
    locked,
    out_folder,
    publish,
    read_json,
    require_replaceable,
    staging,
)


def save(folder, text):
    with locked(folder):
        with staging(folder) as out:
            (out / "manifest.json").write_text(text)
        publish(folder)


@pytest.mark.parametrize("fault", [KeyboardInterrupt, OSError])
def test_a_fault_while_writing_leaves_the_last_results(tmp_path, fault):
    save(tmp_path, "good")
    with pytest.raises(fault), locked(tmp_path), staging(tmp_path) as out:
        (out / "manifest.json").write_text("half")
        raise fault
    assert (tmp_path / "out" / "manifest.json").read_text() == "good"
    assert not (tmp_path / ".out-new").exists()


def test_results_survive_a_kill_between_the_two_renames(tmp_path):
    save(tmp_path, "good")
    (tmp_path / "out").rename(tmp_path / ".out-old")
    assert (out_folder(tmp_path) / "manifest.json").read_text() == "good"
    with locked(tmp_path):
        assert (tmp_path / "out" / "manifest.json").read_text() == "good"


def test_a_second_writer_is_turned_away(tmp_path):
    with locked(tmp_path), pytest.raises(IrtStanError, match="Another process"):
        save(tmp_path, "second")


def test_an_out_folder_of_the_users_own_is_not_replaced(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "thesis.txt").touch()
    (tmp_path / "out" / "manifest.json").write_text('{"name": "my site"}')
    with pytest.raises(InputError, match="no run wrote"):
        require_replaceable(tmp_path)


def test_a_runs_input_or_a_link_is_not_replaced(tmp_path):
    with pytest.raises(InputError, match="Move it out"):
        require_replaceable(tmp_path, ["out/cleaned.csv"])
    (tmp_path / "out").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(InputError, match="is a link"):
        require_replaceable(tmp_path)


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    (tmp_path / "summary.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="Upgrade"):
        read_json(tmp_path, "summary.json")
