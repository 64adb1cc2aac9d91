"""Fills the pipeline model in from what was measured. No trial of a fix is ever used."""

import math
from dataclasses import dataclass, replace

from iopath_bench.data.catalog import STREAMS, Loader, ReadPattern
from iopath_bench.pipeline.judge.causes import Cause
from iopath_bench.pipeline.judge.cores import MIN_FREE_FRACTION, is_cpu_bound
from iopath_bench.pipeline.judge.loading import Loading
from iopath_bench.pipeline.judge.measurements import Measurements, Stages
from iopath_bench.pipeline.judge.model import Pipeline, Reads, solve
from iopath_bench.pipeline.judge.prediction import MAX_CORRECTION, Calibration
from iopath_bench.pipeline.judge.storage import is_capped
from iopath_bench.pipeline.record.feed import Feed, Trial, TrialName
from iopath_bench.pipeline.record.job import JobFeed, Training
from iopath_bench.storage.record import fastest

_PROBES: dict[ReadPattern, TrialName] = {
    "whole": "storage-whole-files",
    "stream": "storage-stream",
    "buffered-stream": "storage-stream",
    "records": "storage-records",
}
_MAX_SURCHARGE = 0.25
_HELD_BACK_FRACTION = 0.9  # from here, workers also idle because their queue is full
_MIN_CPU_S = 1e-9


def calibrate(known: Measurements, cause: Cause | None) -> Calibration | None:
    """From the stages where they were timed alone, and otherwise from the loader's threads."""
    if (own := known.own) and (stages := known.stages):
        knows_decoder = own.gpu_decoding or not own.decodes_on_gpu or own.bottleneck == "none"
        if own.loader in known.loaders and knows_decoder and stages.decode.evidence.job_cores:
            return _StageCosts(known, own, stages).calibration()
    job, loading, training = known.job, known.loading, known.training
    if cause and job and loading and training and training.judged_s:
        return _from_threads(known, cause, job, loading, training)
    return None


def _from_threads(
    known: Measurements, cause: Cause, job: JobFeed, loading: Loading, training: Training
) -> Calibration | None:
    """Every rank is taken to be like the one that sets the pace."""
    overall, starved = job.delivered_samples_per_s, job.starved_fraction
    if not (overall and starved and starved < 1):
        return None
    rate, ceiling = overall, job.ceiling_samples_per_s
    if ceiling is None:
        # A GPU also idles for reasons that no input cures, so its idleness would promise too much.
        # Only the time that the training thread was seen to have no use for can be won.
        wait, queued_s = training.wait_fraction or 0, job.worst_rank.own.main_run_queue_s or 0
        queued = queued_s / job.judged_s if "more-cores" in cause.remedies else 0
        rate = overall * training.running_s / training.judged_s
        ceiling = rate / (1 - min(starved, wait + (1 - wait) * queued))
    ranks, nodes, copy = job.rank_count, job.node_count, job.rate("copy")
    workers = math.ceil(known.cores_each) if loading.workers is None else loading.workers
    running = min(loading.running, max(1, workers))
    job_cores = nodes * (job.evidence.job_cores or 0)
    # A step's threads spin while they wait, whatever the rate.
    max_step_cores = ranks if job.consumer == "gpu" else ranks * known.cores_each
    # Blocked time is only sampled. Where it limits, it is all of a worker's rest.
    is_all_rest = workers and cause.bottleneck == "storage-latency"
    waiting = workers - running if is_all_rest else loading.blocked + loading.sleeping
    # A loader that mostly waits is scheduled ahead of other programs, even if they fill the cores.
    mostly_waits = waiting > running and not known.cores_are_full
    min_free = MIN_FREE_FRACTION * known.machine.usable_cores if mostly_waits else 0
    reads = Reads(
        wait_s=waiting * ranks / rate,
        waits_for_files=loading.sleeping <= loading.blocked + loading.running / 4,
    )
    if cause.bottleneck in ("storage-bandwidth", "storage-iops"):
        reads = Reads(max_samples_per_s=rate)
    elif cause.bottleneck == "transfer":  # its workers sleep because their queue is full
        reads = Reads(wait_s=loading.blocked * ranks / rate)
    current = Pipeline(
        ceiling_samples_per_s=1 / (1 / ceiling + loading.restart_fraction / rate),
        copy_s=1 / copy if copy else 0,
        step_cpu_s=min(max(0, job_cores - running * ranks) / rate, max_step_cores / ceiling),
        loader_cpu_s=max(running * ranks / rate, _MIN_CPU_S),
        reads=reads,
        cores=job_cores + nodes * max(job.evidence.free_cores or 0, min_free),
        workers=max(1, workers) * ranks,
        overlaps_the_step=workers > 0,
    )
    return Calibration(known, current, rate, ceiling, pause_s=1 / overall - 1 / rate)


@dataclass(frozen=True)
class _StageCosts:
    known: Measurements
    feed: Feed
    stages: Stages

    def calibration(self) -> Calibration:
        feed, alone = self.feed, self._pipeline(self.feed.loader)
        surcharge, wait_share = self._surcharge(alone), self._wait_share(alone)

        def together(name: str) -> Pipeline:
            pipeline = _with_waits(self._pipeline(name), wait_share)
            if (reads := pipeline.reads) == Reads():
                return pipeline
            cpu_s = reads.cpu_s + surcharge * (pipeline.loader_cpu_s + reads.cpu_s)
            return replace(pipeline, reads=replace(reads, cpu_s=cpu_s))

        by_loader = {
            name: together(name)
            for name, loader in self.known.loaders.items()
            if self._sample_cpu_s(name) and (feed.gpu_decoding or not loader.decodes_on_gpu)
        }
        ceiling, delivered, *_ = (trial.samples_per_s for trial in self.stages)
        return Calibration(self.known, together(feed.loader), delivered, ceiling, 0, by_loader)

    def _surcharge(self, alone: Pipeline) -> float:
        """Decoding between waits finds the CPU's caches cold, and costs more than it does alone.

        Only where storage limits: elsewhere, noise would pass for a gain from faster storage.
        """
        if alone.limit != "storage" or not self.feed.workers:
            return 0
        together_s, reads_s = self._cpu_s(self.stages.delivered), self._cpu_s(self.stages.storage)
        share = (together_s - alone.step_cpu_s) / (alone.loader_cpu_s + reads_s) - 1
        return min(max(share, 0), _MAX_SURCHARGE)

    def _wait_share(self, alone: Pipeline) -> float:
        """Readers that do nothing else queue behind each other, and wait longer than a loader's.

        So the waits are scaled until the model, given the real run's CPU time, gives its rate.
        """
        rate = self.stages.delivered.samples_per_s
        if rate > _HELD_BACK_FRACTION * alone.consumed_samples_per_s:
            return 1
        cpu_s = self._cpu_s_with_reading(self.stages.delivered)
        own_s = cpu_s - alone.step_cpu_s - alone.reads.cpu_s
        as_run = replace(alone, loader_cpu_s=max(own_s, alone.loader_cpu_s / 2))
        return solve(lambda x: _with_waits(as_run, x).worked_samples_per_s - rate, MAX_CORRECTION)

    def _pipeline(self, name: str) -> Pipeline:
        feed, machine, ceiling = self.feed, self.known.machine, self.stages.ceiling.samples_per_s
        loader, own = self.known.loaders[name], self.known.loaders[feed.loader]
        copy, others = feed.rate("copy"), self.stages.decode.evidence.other_cores or 0
        cores = min(max(len(machine.allowed_cpus) - others, 0.1), machine.usable_cores)
        pipeline = Pipeline(
            ceiling_samples_per_s=ceiling,
            busy_delay_s=max(0, 1 / (feed.rate("busy-ceiling") or ceiling) - 1 / ceiling),
            copy_s=loader.value_bytes / own.value_bytes / copy if copy else 0,
            overlaps_the_copy=loader.overlaps_the_copy,
            step_cpu_s=self._cpu_s(self.stages.ceiling),
            loader_cpu_s=self._loader_cpu_s(name),
            reads=Reads() if loader.keeps_files_in_memory else self._reads(loader, own),
            cores=cores * feed.node_count,
            workers=max(1, feed.workers) * feed.rank_count,
            overlaps_the_step=loader.overlaps_the_step
            and (feed.workers > 0 or feed.consumer != "cpu"),
        )
        if not (loader.decodes_on_gpu and (decoder := feed.gpu_decoding)):
            return pipeline
        # The share of its time that the step lost, spread over the samples decoded meanwhile.
        lost = max(0, 1 - (feed.rate("decoding-ceiling") or ceiling) / ceiling)
        rate = decoder.samples_per_s * feed.rank_count
        return replace(
            pipeline,
            step_cpu_s=pipeline.step_cpu_s + decoder.sample_cpu_s,
            gpu_decoding_s=lost / rate,
            gpu_decoder_samples_per_s=rate,
        )

    def _cpu_s(self, trial: Trial, more_cores: float = 0) -> float:
        """For a sample. Cores are seen on this node alone, and other nodes are taken to match."""
        cores = (trial.evidence.job_cores or 0) + more_cores
        return cores * self.feed.node_count / trial.samples_per_s

    def _cpu_s_with_reading(self, trial: Trial) -> float:
        """A FUSE server's or the kernel's work for its reads takes cores too, but no quota."""
        machine, usual = self.known.machine, self.stages.decode.evidence.other_cores or 0
        induced = max(0, (trial.evidence.other_cores or 0) - usual)
        return self._cpu_s(trial, induced * (machine.usable_cores >= len(machine.allowed_cpus)))

    def _sample_cpu_s(self, name: str) -> float | None:
        return self.feed.sample_cpu_s.get(self.known.loaders[name].decodes_as or name)

    def _loader_cpu_s(self, name: str) -> float:
        measured_s = self._cpu_s(self.stages.decode)
        own_s, other_s = self._sample_cpu_s(self.feed.loader), self._sample_cpu_s(name)
        if own_s is None or other_s is None:
            return measured_s
        # That trial also counted the spinning of idle threads, or of the GPU decoder's.
        if self.feed.workers == 0 or self.feed.decodes_on_gpu:
            return other_s
        # The decode trial is longer, and has the whole pipeline's overhead. But it may have left
        # cores idle, and a busy machine's samples are dearer.
        scale, is_full = measured_s / own_s, is_cpu_bound(self.stages.decode, self.known.machine)
        return other_s * (scale if is_full else max(1, scale))

    def _reads(self, loader: Loader, own: Loader) -> Reads:
        feed, pattern = self.feed, loader.read_pattern
        current = self._reads_in(self.stages.storage, feed.rate("storage-more-readers") or 0)
        if pattern == own.read_pattern:
            return current
        if probe := feed.trial(_PROBES[pattern]) if pattern in _PROBES else None:
            reads = self._reads_in(probe)
            if pattern == "buffered-stream":  # on threads of its own, so none waits
                reads = replace(reads, wait_s=0)
            if pattern in STREAMS:  # read-ahead already keeps several in flight
                reads = replace(reads, max_samples_per_s=probe.samples_per_s)
            return reads
        scale = (loader.sample_bytes or feed.dataset.sample_bytes) / feed.sample_bytes
        return Reads(
            cpu_s=current.cpu_s * scale,
            wait_s=current.wait_s * scale,
            max_samples_per_s=current.max_samples_per_s / scale,
            is_measured=False,
        )

    def _reads_in(self, trial: Trial, with_more_readers: float = 0) -> Reads:
        feed, rate, cpu_s = self.feed, trial.samples_per_s, self._cpu_s_with_reading(trial)
        if is_capped(feed, self.known.machine):
            # Readers queue for the cap, so their waits say nothing of a single read's.
            return Reads(cpu_s=cpu_s, max_samples_per_s=max(rate, with_more_readers))
        queued = (trial.evidence.run_queue_cores or 0) * feed.node_count
        reads = Reads(cpu_s=cpu_s, wait_s=max(0, ((trial.readers or 1) - queued) / rate - cpu_s))
        if feed.cache == "warm" or feed.trial("storage-more-readers"):
            return reads
        # No cap was looked for, so the most that fio or this trial got is all that is known.
        stream = fastest(self.known.fio, "sequential-read")
        by_fio = stream.bytes_per_s * feed.node_count / feed.sample_bytes if stream else 0
        return replace(reads, max_samples_per_s=max(rate, by_fio))


def _with_waits(pipeline: Pipeline, share: float) -> Pipeline:
    return replace(pipeline, reads=replace(pipeline.reads, wait_s=share * pipeline.reads.wait_s))
