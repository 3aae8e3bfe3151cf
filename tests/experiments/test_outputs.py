import pytest

from tnt_gym.experiments.outputs import save_output


def save(text, *paths):
    return save_output(lambda path: path.write_text(text), *paths, force=False).name


def test_a_result_takes_its_twin_or_the_next_name_that_is_free_for_all_its_files(tmp_path):
    (tmp_path / "a.b-2.png").touch()
    (tmp_path / "a.b-3.npz").mkdir()
    (tmp_path / "a.b-4.npz").symlink_to("nowhere")
    names = [save(text, tmp_path / "a.b.npz", tmp_path / "a.b.png") for text in "xyxyz"]
    assert names == ["a.b.npz", "a.b-5.npz", "a.b.npz", "a.b-5.npz", "a.b-6.npz"]
    assert len(list(tmp_path.iterdir())) == 6


def test_two_commands_that_write_at_once_get_different_names(tmp_path):
    def write(path):
        assert save("second", tmp_path / "a.npz") == "a-2.npz"
        path.write_text("first")

    assert save_output(write, tmp_path / "a.npz", force=False).read_text() == "first"


def test_a_failed_write_frees_its_name(tmp_path):
    with pytest.raises(ZeroDivisionError):
        save_output(lambda path: 1 / 0, tmp_path / "a.npz", force=False)
    assert not list(tmp_path.iterdir())
