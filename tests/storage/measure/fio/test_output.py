"""Saved fio output. Most of it is the real fio's, with rate limits that give the answer."""

import json
import random
import re

import pytest

from benchmarks.rigs.running import shared_data
from iopath_bench import InputError, storage
from iopath_bench.core.record_files import encode_record
from iopath_bench.storage.report.storage import record_view
from tests.support.fio_runs import fio_output, in_each_format

RATES = ("read_bytes_per_s", "read_iops", "write_bytes_per_s", "write_iops")
ANSWER = [16_384_000, 2000, 0, 0]


@pytest.fixture(scope="module")
def printed():
    """One run in every format at once, and then each part alone."""
    return in_each_format(fio_output("two groups"))


@pytest.fixture
def judge(tmp_path):
    def run(text):
        (tmp_path / "saved").write_bytes(text if isinstance(text, bytes) else text.encode())
        return storage(source=tmp_path / "saved")

    return run


def rates(result):
    return [getattr(result, name) for name in RATES]


def test_real_machines_output_gives_the_expected_figures():
    folder = shared_data("fio")
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        record = storage(source=folder / name)
        assert (record.status != "fail") == expected["complete"], name
        if not expected["complete"]:
            assert all(rates(result) == [None] * 4 for result in record.storage), name
            continue
        for result, group in zip(record.storage, expected["groups"], strict=True):
            assert rates(result) == pytest.approx([group[key] for key in RATES], rel=0.005), name


@pytest.mark.parametrize("form", ["all", "json", "normal", "terse"])
def test_every_format_gives_one_result_for_each_group(judge, printed, form):
    readers, mixed = judge(printed[form]).storage
    exact = judge(printed["json"]).storage
    assert (readers.name, mixed.name) == ("readers", "mixed")
    assert rates(readers) == pytest.approx(ANSWER, rel=0.2)
    assert [rates(readers), rates(mixed)] == [pytest.approx(rates(one), rel=0.02) for one in exact]


@pytest.mark.parametrize("form", ["json", "normal", "terse"])
def test_appended_runs_stay_apart(judge, printed, form):
    assert len(judge(f"first\n{printed[form]}\nsecond: {{a note}}\n{printed[form]}").storage) == 4


@pytest.mark.parametrize("version", [2, 3, 4, 5])
def test_terse_runs_of_one_job_are_not_taken_for_its_clones(judge, version):
    line = fio_output(f"terse {version}")
    results = judge(line + line).storage
    assert [result.write_iops for result in results] == pytest.approx([500, 500], rel=0.2)


@pytest.mark.parametrize("form", ["json", "normal"])
def test_snapshots_of_one_run_are_one_result(judge, form):
    text = fio_output(f"snapshots {form}")
    [result] = judge(text).storage
    assert result.runtime_s == pytest.approx(1.1, abs=0.25)


def test_snapshots_that_stop_before_the_run_does_are_no_result(judge):
    text = fio_output("snapshots json")
    unfinished = text[: text.rindex('{\n  "fio version"')]
    assert judge(re.sub(r'"eta" : \d+', '"eta" : 57', unfinished)).status == "fail"


def test_short_runs_in_quick_succession_stay_apart(judge):
    runs = [fio_output(f"brief {n}") for n in range(3)]
    assert len(judge("".join(runs)).storage) == 3


def test_runs_in_different_formats_are_all_read(judge, printed):
    assert len(judge(printed["json"] + printed["normal"]).storage) == 4


def test_each_servers_text_report_is_counted(judge, printed):
    heading, _, report = printed["normal"].partition("Starting ")
    report = report.partition("\n")[2]
    starts = "<a> Starting 3 threads\n<b> Starting 3 threads\n"
    text = f"{heading}{starts}{report}Jobs: 0 (f=0){report.strip()}"
    assert judge(text).storage[0].read_iops == pytest.approx(4000, rel=0.2)


def test_clients_are_added_once(judge, printed):
    document = json.loads(printed["json"])
    job = document.pop("jobs")[0]
    total = job | {"jobname": "All clients", "hostname": "b"}
    document["client_stats"] = [job | {"hostname": "a"}, job | {"hostname": "b"}, total]
    [result] = judge(f"hostname=a, be=0, 64-bit\n{json.dumps(document)}").storage
    assert result.read_iops == pytest.approx(2 * job["read"]["iops"])


def test_reads_and_writes_reported_as_one_are_not_split_by_guess(judge):
    text = fio_output("unified")
    [result] = judge(text).storage
    assert (result.complete, result.read_iops) == (True, None)
    assert result.mixed_iops > 500


def test_reads_and_writes_reported_both_apart_and_as_one_count_once(judge):
    [result] = judge(fio_output("both")).storage
    assert (result.read_iops, result.mixed_iops) == (pytest.approx(1000, rel=0.2), None)


@pytest.mark.parametrize("form", ["json", "all"])
def test_jobs_that_ran_in_turn_are_not_added_up(judge, form):
    results = judge(in_each_format(fio_output("chain"))[form]).storage
    assert [one.read_iops for one in results] == pytest.approx([1000, 300], rel=0.2)
    [merged] = judge(fio_output("merged chain")).storage
    assert "wait_for" in merged.missing[0]


def test_a_chain_that_only_cut_off_json_shows_is_not_added_up(judge):
    text = fio_output("chain")
    begin, end = text.index("\n", text.index('"wait_for"')), text.index("\na: (groupid")
    results = judge(f"{text[:begin]}\n...{text[end:]}").storage
    assert [one.read_iops for one in results] == pytest.approx([1000, 300], rel=0.2)


def test_a_writer_that_is_reported_under_a_readers_options_is_counted(judge):
    [result] = judge(fio_output("merged pair")).storage
    assert [result.read_iops, result.write_iops] == pytest.approx([800, 200], rel=0.2)
    assert (result.pattern, result.missing) == (None, ())


@pytest.mark.parametrize("form", ["json", "normal"])
def test_a_run_that_was_interrupted_is_no_result(judge, form):
    text = fio_output(f"interrupted {form}")
    texts = [text, *[text[text.find("{") :]] * (form == "json")]
    assert [judge(one).status for one in texts] == ["fail"] * len(texts)


def test_output_that_is_cut_off_gives_what_is_there_and_names_what_is_not(judge, printed):
    normal = printed["normal"]
    early = judge(normal[: normal.rindex("readers: (groupid")])
    assert (early.status, [rates(one) for one in early.storage]) == ("unknown", [[None] * 4] * 2)
    late = judge(normal[: normal.rindex("  write:")]).storage[1]
    assert rates(late)[:2] == pytest.approx(rates(judge(normal).storage[1])[:2], rel=0.01)
    assert (late.write_bytes_per_s, late.missing) == (None, ("any writes",))
    trimmed, whole = judge(printed["json"][:-500]).storage, judge(printed["json"]).storage
    assert list(map(rates, trimmed)) == list(map(rates, whole))


def test_a_buffered_run_is_flagged_and_nothing_in_it_is_run(judge, printed, tmp_path):
    planted = f'"exec_prerun" : "touch {tmp_path}/ran", "rw" :'
    record = judge(printed["json"].replace('"rw" :', planted))
    assert "storage.buffered" in {finding.id for finding in record.findings}
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("text", ["hello", "{}", '{"fio version": 3}', "fio: failed parsing bs=x"])
def test_other_text_is_refused(judge, text):
    with pytest.raises(InputError):
        judge(text)


def test_mutated_output_gives_a_report_or_a_clear_error(judge, printed):
    rng, reports = random.Random(0), 0
    junk = ["0", "-1", "9" * 400, "1e999", "nan", "null", '"x"', "", "0.0", "[]"]
    for _ in range(150):
        text = printed[rng.choice(["json", "normal", "terse"])]
        share = rng.choice([0.001, 0.01, 0.1])
        text = re.sub(
            r"[\d.]+", lambda m, p=share: rng.choice(junk) if rng.random() < p else m[0], text
        )
        try:
            record = judge(text)
        except InputError:
            continue
        reports += bool(encode_record(record) and list(record_view(record)))
    assert reports > 50
