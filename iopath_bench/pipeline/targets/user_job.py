"""What the targets that run a user's own code share."""

from iopath_bench.core.errors import IopathError
from iopath_bench.data.messages import CheckFiles, Files, FilesChecked
from iopath_bench.data.record import Cache
from iopath_bench.pipeline.experiment import Experiment
from iopath_bench.pipeline.measure.observer import Observer
from iopath_bench.pipeline.messages import MAX_SAMPLE_FILE_BYTES, Data, TimeReads
from iopath_bench.pipeline.record.job import JobFeed

_PIECE_BYTES = 2**20


def job_feed(experiment: Experiment) -> JobFeed:
    assert isinstance(experiment.feed, JobFeed)
    return experiment.feed


def add_observations(experiment: Experiment, observer: Observer) -> None:
    record = experiment.run.record
    record.machine, record.feed = observer.machine, observer.fill_in(job_feed(experiment))


def files_waited_for(experiment: Experiment, observer: Observer) -> FilesChecked | None:
    """Those that can be read again past the page cache, if there are enough to tell by."""
    try:
        [files] = experiment.ask(CheckFiles(paths=observer.files()))
        assert isinstance(files, FilesChecked)
        if len(files.paths) < 2:
            raise IopathError("too few of the job's files were seen to test their storage.")
    except IopathError as error:
        experiment.note("storage.not-measured", "storage", IopathError(error.message))
        return None
    return files


def reads_of(
    experiment: Experiment, files: FilesChecked, readers: int, cache: Cache | None
) -> TimeReads:
    """Small files are read whole, and large ones in pieces. The trial counts those."""
    is_small = files.mean_bytes <= MAX_SAMPLE_FILE_BYTES
    piece_bytes = files.mean_bytes if is_small else _PIECE_BYTES
    experiment.update(probed_file_bytes=piece_bytes)
    return TimeReads(
        settings=experiment.profile.saturate,
        clock_origin_s=experiment.run.clock_origin_s,
        data=Data(files=Files(files.paths, [0] * len(files.paths)), cache=cache),
        pattern="whole" if is_small else "stream",
        readers=max(1, readers),
        sample_bytes=piece_bytes,
    )
