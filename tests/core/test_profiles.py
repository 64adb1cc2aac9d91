import pytest

from iopath_bench.core.errors import InputError
from iopath_bench.core.profiles import load_profile, shipped_profiles


@pytest.mark.parametrize("name", shipped_profiles())
def test_every_shipped_profile_loads(name):
    assert load_profile(name).storage.jobs


def test_a_flag_beats_the_profile_which_beats_what_it_extends(tmp_path):
    (tmp_path / "site.toml").write_text("[saturate]\nworkers = 3\nbatch_size = 5\nseed = 9")
    (tmp_path / "mine.toml").write_text('extends = "site.toml"\n[saturate]\nbatch_size = 6')
    flags = {"workers": 0, "batch_size": None}
    settings = load_profile(tmp_path / "mine.toml", saturate=flags).saturate
    assert (settings.workers, settings.batch_size, settings.seed) == (0, 6, 9)
    assert settings.model == "resnet50"


def test_a_second_profile_keeps_what_it_does_not_set():
    audit = load_profile(["8x-h100", "quick"]).audit
    assert (audit.expect.devices["gpus"].count, audit.expect.ecc) == (8, True)
    assert (audit.time_limit_s, audit.checks.feed) == (18, "off")
    assert load_profile(["quick", "8x-h100"]).audit.time_limit_s == 600


@pytest.mark.parametrize("parent", ["default", "training-node"])
def test_a_parent_does_not_undo_the_profile_that_extends_it(parent):
    assert load_profile(["8x-h100", parent]) == load_profile("8x-h100")


def test_a_profile_that_is_given_twice_counts_in_its_last_place():
    assert load_profile(["quick", "thorough", "quick"]).storage.job_s == 1


def test_a_mistake_in_one_of_several_profiles_is_not_hidden_by_the_next(tmp_path):
    (tmp_path / "p.toml").write_text("storage.job_s = 'long'")
    with pytest.raises(InputError, match=r"p\.toml"):
        load_profile([tmp_path / "p.toml", "quick"])


def test_a_long_line_of_parents_loads(tmp_path):
    for number in range(1100):
        (tmp_path / f"{number}.toml").write_text(f"extends = '{number + 1}.toml'")
    (tmp_path / "1100.toml").write_text("saturate.seed = 7")
    assert load_profile(tmp_path / "0.toml").saturate.seed == 7


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_profile_saved_on_windows_loads(tmp_path, encoding):
    (tmp_path / "p.toml").write_bytes("[saturate]\r\nworkers = 3\r\n".encode(encoding))
    assert load_profile(tmp_path / "p.toml").saturate.workers == 3


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("[saturate]\nworker = 3", "did you mean workers?"),
        ("[storage.jobs.mine]\npatern = 'random-read'", "did you mean pattern?"),
        ("[saturate]\nworkers = 'many'", "saturate.workers"),
        ("[saturate.timing]\ndecode = { min_s = 9, max_s = 1 }", "min_s is more than max_s"),
        ("[saturate\n", "not valid TOML"),
        ("extends = ''", "extends must name one profile"),
        ("extends = 'p.toml'", "extends itself"),
        ("extends = 'defualt'", "did you mean default?"),
        ("extends = ['quick', 'thorough']", "repeat --profile"),
        (f"a = {'[' * 5000}{']' * 5000}", "p.toml is nested"),
        (f"a = {'{a=' * 5000}1{'}' * 5000}", "p.toml is nested"),
        (f"[bench.llm.sampling{'.a' * 2000}]", "p.toml is nested"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_is_named(tmp_path, text, phrase):
    (tmp_path / "p.toml").write_text(text)
    with pytest.raises(InputError) as caught:
        load_profile(tmp_path / "p.toml")
    assert phrase in f"{caught.value.message} {caught.value.hint}"
