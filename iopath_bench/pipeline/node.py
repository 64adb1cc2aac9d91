"""The node as a whole, with no job to judge."""

import time
from collections import deque

from msgspec.structs import replace

from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.core.record import Record
from iopath_bench.pipeline.serving import Publish
from iopath_bench.pipeline.settings import WatchSettings
from iopath_bench.system.record.timeline import Timeline
from iopath_bench.system.run import Listener, recording
from iopath_bench.system.sampling.sampler import Reading, Sampler

_READINGS_ON_SCREEN = 2


def watch_node(settings: WatchSettings, listener: Listener, publish: Publish | None) -> Record:
    with recording("watch", settings, listener) as run:
        sampler = Sampler(run.now, "node")
        latest: deque[Reading] = deque(maxlen=_READINGS_ON_SCREEN)
        end_s = run.now() + (settings.duration_s or float("inf"))
        try:
            while True:
                latest.append(reading := sampler.read())
                if len(latest) > 1:
                    moment = replace(run.record, timeline=_timeline(latest))
                    listener.refresh(moment)
                    if publish:
                        publish(moment)
                    if reading.time_s >= end_s:
                        break
                time.sleep(max(0, min(reading.time_s + settings.refresh_s, end_s) - run.now()))
        finally:
            run.record.timeline = sampler.timeline()
        message = f"it was watched for {units.duration(run.now())}. No job was judged."
        run.add([Finding(id="node.watched", status="pass", subject="node", message=message)])
    return run.record


def _timeline(readings: deque[Reading]) -> Timeline:
    return Timeline(
        host=[],
        gpu=readings[-1].gpus,
        node=[reading.node for reading in readings],
        disks=[disk for reading in readings for disk in reading.disks],
    )
