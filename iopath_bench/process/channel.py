import time

from iopath_bench.process.messages import Activity, Failed, Message, encode
from iopath_bench.process.ranks import Ranks

_PROGRESS_EVERY_S = 0.25


class Channel:
    """The worker's end of the event pipe, apart from whatever the frameworks print."""

    def __init__(self, path: str) -> None:
        self.ranks = Ranks()
        self._pipe = open(path, "wb")  # noqa: SIM115 - it lives as long as the process
        self._last_activity = ("", 0.0)

    def send(self, event: Message) -> None:
        """One rank speaks for its node, so that lines do not mix. Any may say that it failed."""
        if self.ranks.local_rank == 0 or isinstance(event, Failed):
            self._pipe.write(encode(event))
            self._pipe.flush()

    def progress(self, doing: str, detail: str = "") -> None:
        """Cheap enough to call on every step: repeats of one activity are thinned out."""
        last_doing, last_time = self._last_activity
        now = time.monotonic()
        if doing != last_doing or now - last_time >= _PROGRESS_EVERY_S:
            self._last_activity = (doing, now)
            self.send(Activity(doing, detail))
