"""Says so in one line when a dataset's files go away under a trial, whatever the loader raised."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from iopath_bench.core.errors import InputError, MeasurementError
from iopath_bench.data.sources import size_of
from iopath_bench.process.channel import Channel
from iopath_bench.process.failures import explain

_CHECKED = 256
_PERIOD_S = 5


def nothing_readable(example: str) -> InputError:
    return InputError(
        "none of the files can be read: they are empty, or permission is denied.",
        f"check the files under --data, such as {example}.",
    )


@contextmanager
def noticing_lost_files(paths: Sequence[str], channel: Channel) -> Iterator[None]:
    ended, checked = threading.Event(), paths[:_CHECKED]

    def keep_watch() -> None:
        """A tf.data pipeline that skips errors raises nothing, and would spin for ever."""
        while not ended.wait(_PERIOD_S):
            if not any(map(size_of, checked)):
                channel.send(explain(_went_away(checked[0])))

    threading.Thread(target=keep_watch, daemon=True).start()
    try:
        yield
    except Exception as error:
        gone = [path for path in checked if not size_of(path)]
        if len(gone) > len(checked) / 2:
            raise _went_away(gone[0]) from error
        raise
    finally:
        ended.set()


def _went_away(example: str) -> MeasurementError:
    return MeasurementError(
        f"the dataset's files went away during the run: {example} no longer exists.",
        "check that nothing moves or deletes them, and that their file system is still mounted.",
    )
