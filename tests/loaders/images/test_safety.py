"""Bad files, early exits, and memory."""

import os
import pickle
import random
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from unittest.mock import patch

import psutil
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.rigs.running import wait_until
from iopath_bench import InputError
from iopath_bench.data.formats.images import make_jpeg
from iopath_bench.loaders import CorruptImageError, ImageLoader
from iopath_bench.loaders.images.jpeg import plain_jpeg

WHOLE = make_jpeg(0)
HUFFMAN_TABLE_AT = WHOLE.index(b"\xff\xc4") + 5
DAMAGED = {
    "cut": WHOLE[:9000],
    "empty": b"",
    "text": b"<html>404</html>",
    # Its header looks sound, so this one reaches nvJPEG.
    "bad-table": WHOLE[:HUFFMAN_TABLE_AT] + b"\xfe" * 16 + WHOLE[HUFFMAN_TABLE_AT + 16 :],
    "hole": WHOLE[:-9000] + bytes(4096) + WHOLE[-9000 + 4096 :],
    "stray-marker": WHOLE[:-9000] + b"\xff\x5f" + WHOLE[-8998:],
    "missing": None,
}


@pytest.fixture
def good(images):
    return [(path, 1) for path in sorted(images.rglob("*.jpg"))]


@pytest.fixture
def nothing_is_left():
    """Returns a check that this process is soon back to the threads and children it began with."""

    def running():
        return set(threading.enumerate()) | set(psutil.Process().children(recursive=True))

    before = running()

    def check():
        wait_until(lambda: running() <= before)
        assert not running() - before

    return check


def damaged(folder, kind):
    if DAMAGED[kind] is not None:
        (folder / f"{kind}.jpg").write_bytes(DAMAGED[kind])
    return (folder / f"{kind}.jpg", 0)


@pytest.mark.parametrize("kind", DAMAGED)
def test_a_corrupt_file_is_named_in_its_turn(good, way, kind, tmp_path, nothing_is_left):
    samples = [*good[:5], damaged(tmp_path, kind), *good[:9]]
    batches = iter(ImageLoader(samples, 4, train=False, size=8, workers=1, **way))
    next(batches)
    with pytest.raises(CorruptImageError, match=f"{kind}.jpg") as raised:
        next(batches)
    assert pickle.loads(pickle.dumps(raised.value)).path == str(tmp_path / f"{kind}.jpg")
    nothing_is_left()


def test_skipping_keeps_every_good_sample_and_warns_once_for_each_bad(good, way, tmp_path):
    bad = [damaged(tmp_path, kind) for kind in DAMAGED]
    options = {"train": False, "size": 8, "workers": 0, "on_error": "skip"} | way
    loader = ImageLoader([*bad, *good[:2], bad[3], *good[2:6]], 4, **options)
    with pytest.warns(UserWarning, match="skipped") as warned:
        epochs = [torch.cat([images for images, _ in loader]) for _ in range(2)]
    [(expected, _)] = ImageLoader(good[:6], 6, **options)
    assert all(torch.equal(epoch, expected) for epoch in epochs)
    assert list(loader.skipped) == [str(path) for path, _ in bad]
    assert sum("skipped" in str(one.message) for one in warned) == len(bad)


@pytest.mark.parametrize("options", [{}, {"transform": lambda picture: picture}])
@pytest.mark.parametrize("after_its_end", [b"", b"more"])
def test_libjpegs_warning_of_lost_data_is_an_error_in_every_epoch(tmp_path, options, after_its_end):
    (path := tmp_path / "gap.jpg").write_bytes(WHOLE[:30000] + WHOLE[35000:] + after_its_end)
    loader = ImageLoader([(path, 0)], 1, size=8, workers=0, device="cpu", **options)
    for _ in range(2):
        with pytest.raises(CorruptImageError, match="premature end"):
            list(loader)


@pytest.mark.parametrize("at", [20, len(WHOLE) - 2], ids=["in-the-header", "before-the-end"])
def test_padding_that_libjpeg_warns_of_is_no_damage(tmp_path, way, at):
    (tmp_path / "0.jpg").write_bytes(WHOLE)
    (tmp_path / "1.jpg").write_bytes(WHOLE[:at] + bytes(100) + WHOLE[at:])
    samples = [(tmp_path / f"{index}.jpg", 0) for index in range(2)]
    options = {"train": False, "size": 8, "workers": 0} | way
    [((whole, padded), _)] = ImageLoader(samples, 2, **options)
    torch.testing.assert_close(padded, whole, atol=0.05, rtol=0)


@pytest.mark.filterwarnings("ignore")
def test_randomly_damaged_files_never_harm_their_neighbours(good, way, tmp_path):
    rng, samples = random.Random(0), []
    for index in range(60):
        content = bytearray(WHOLE)
        for _ in range(3):
            content[rng.randrange(700 if index % 2 else len(content))] = rng.randrange(256)
        (tmp_path / f"{index}.jpg").write_bytes(content)
        samples += [(tmp_path / f"{index}.jpg", 0), good[0]]
    options = {"train": False, "size": 8, "workers": 0, "on_error": "skip"} | way
    [(expected, _)] = ImageLoader(good[:1], 1, **options)
    kept = torch.cat([x[labels == 1] for x, labels in ImageLoader(samples, 60, **options)])
    assert torch.equal(kept, expected.expand(60, -1, -1, -1))


@given(st.integers(0, 700), st.binary(max_size=8))
def test_reading_any_header_ends_without_an_error(at, junk):
    header = plain_jpeg(WHOLE[:at] + junk + b"\xff\xd9")
    assert header is None or header.height * header.width > 0


@pytest.mark.parametrize("leave", ["break", "raise", "close", "drop"])
def test_leaving_ends_every_thread_and_process(good, way, leave, nothing_is_left):
    loader = ImageLoader(good, 8, size=8, workers=2, **way)
    if leave == "break":
        for _ in loader:
            assert len(psutil.Process().children()) >= 2
            break
    elif leave == "raise":
        with suppress(ZeroDivisionError):
            for _ in loader:
                _ = 1 / 0
    elif leave == "close":
        next(batches := iter(loader))
        loader.close()
        with pytest.raises(InputError, match="closed"):
            next(batches)
    else:
        assert len(list(loader)) == 12
        del loader
    nothing_is_left()


def test_workers_live_on_from_one_whole_epoch_to_the_next(good, nothing_is_left):
    with ImageLoader(good[:8], 4, size=8, workers=2, device="cpu") as loader:
        seen = [frozenset(psutil.Process().children()) for _ in range(3) for _ in loader]
    assert len(set(seen)) == 1
    nothing_is_left()


def test_a_killed_worker_is_an_error_and_no_hang(good, nothing_is_left):
    before = set(psutil.Process().children())
    batches = iter(ImageLoader(good, 1, size=8, workers=1, device="cpu"))
    next(batches)
    [worker] = set(psutil.Process().children()) - before
    with pytest.raises(RuntimeError, match="worker"):  # noqa: PT012 - raised in either line
        os.kill(worker.pid, signal.SIGKILL)
        list(batches)
    batches.close()
    nothing_is_left()


def test_a_worker_that_dies_while_it_hands_a_batch_over_is_named(good, nothing_is_left):
    # A real kill meets this moment only by chance.
    with (
        patch("multiprocessing.resource_sharer.DupFd.detach", side_effect=ConnectionResetError),
        pytest.raises(RuntimeError, match="a worker died"),
    ):
        list(ImageLoader(good, 1, size=8, workers=1, device="cpu"))
    nothing_is_left()


@pytest.mark.slow
def test_a_script_that_never_closes_its_loader_exits_cleanly(images, way):
    script = (
        "from iopath_bench.loaders import ImageLoader\n"
        f"loader = ImageLoader({str(images)!r}, 16, size=8, workers=2, **{way})\n"
        "list(loader); next(unfinished := iter(loader))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_batch_that_is_kept_is_never_overwritten(good, way):
    loader = ImageLoader(good[:32], 4, size=32, workers=2, **way)
    kept = [(images, images.clone()) for _ in range(3) for images, _ in loader]
    assert all(torch.equal(images, copy) for images, copy in kept)


@pytest.mark.gpu
@pytest.mark.parametrize("decode", ["cpu", "gpu"])
def test_a_dropped_batch_is_not_overwritten_while_the_gpu_has_yet_to_read_it(good, decode):
    def sums(delay_cycles):
        results = []
        for images, _ in ImageLoader(good, 4, workers=2, decode=decode, seed=0):
            torch.cuda._sleep(delay_cycles)  # the host runs ahead, and frees `images` at once
            results.append(images.sum())
        return torch.stack(results).tolist()

    assert sums(0) == sums(100_000_000)


def test_a_slow_consumer_does_not_make_the_loader_run_ahead(good, tmp_path):
    """Files that it has not read yet can still be taken away, and it then misses them."""
    samples = [(tmp_path / f"{index}.jpg", index) for index in range(40)]
    for path, _ in samples:
        path.write_bytes(WHOLE)
    batches = iter(ImageLoader(samples, 1, train=False, size=8, workers=2, device="cpu"))
    next(batches)
    time.sleep(0.3)  # time to run ahead. On a busy host the test proves less, and still passes
    for path, _ in samples[7:]:
        path.unlink()
    with pytest.raises(CorruptImageError, match=r"/7\.jpg"):
        list(batches)
