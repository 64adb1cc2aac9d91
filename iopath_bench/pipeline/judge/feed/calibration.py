"""Fills the pipeline model in from a run's trials. No trial of a fix is ever used."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from iopath_bench.data.catalog import STREAMS, Loader, ReadPattern
from iopath_bench.pipeline.judge.feed.bottleneck import is_saturated, storage_is_capped
from iopath_bench.pipeline.judge.feed.pipeline import GpuDecoder, Pipeline, Reads, solve
from iopath_bench.pipeline.record.feed import Feed, GpuDecoding, Trial, TrialName
from iopath_bench.storage.record import StorageResult, fastest
from iopath_bench.system.record.machine import Machine

_PROBES: dict[ReadPattern, TrialName] = {
    "whole": "storage-whole-files",
    "stream": "storage-stream",
    "buffered-stream": "storage-stream",
    "records": "storage-records",
}
_MAX_CORRECTION = 1.5
_MAX_SURCHARGE = 0.25
_HELD_BACK_FRACTION = 0.9  # from here, workers also idle because their queue is full


@dataclass(frozen=True, kw_only=True)
class Calibration:
    feed: Feed
    machine: Machine
    loaders: Mapping[str, Loader]
    fio: list[StorageResult]

    @property
    def is_possible(self) -> bool:
        trials = [self.feed.trial(name) for name in ("ceiling", "delivered", "decode", "storage")]
        knows_decoder = self.feed.gpu_decoding is not None or not self.feed.decodes_on_gpu
        is_enough = all(trials) and (knows_decoder or self.feed.bottleneck == "none")
        return is_enough and bool(self._trial("decode").evidence.job_cores)

    def can_predict(self, name: str) -> bool:
        knows_decoder = self.feed.gpu_decoding is not None or not self.loaders[name].decodes_on_gpu
        return knows_decoder and self._cost_of(name) is not None

    def pipeline(self, name: str | None = None) -> Pipeline:
        """As this run's would be with the named loader, and all else the same."""
        staged = self._from_stages(name)
        surcharge_s = self._surcharge * (staged.loader_cpu_s + staged.reads.cpu_s)
        if staged.reads != Reads():
            staged = replace(
                staged, reads=replace(staged.reads, cpu_s=staged.reads.cpu_s + surcharge_s)
            )
        return _with_waits(staged, self._wait_share)

    @cached_property
    def _surcharge(self) -> float:
        """Decoding between waits finds the CPU's caches cold, and costs more than it does alone.

        Only where storage limits: elsewhere, noise would pass for a gain from faster storage.
        """
        delivered, storage = self._trial("delivered"), self._trial("storage")
        staged = self._from_stages(None)
        if staged.limit != "storage" or not self.feed.workers:
            return 0
        together_s, reads_s = (
            self._per_sample(trial.evidence.job_cores or 0, trial) for trial in (delivered, storage)
        )
        share = (together_s - staged.step_cpu_s) / (staged.loader_cpu_s + reads_s) - 1
        return min(max(share, 0), _MAX_SURCHARGE)

    @cached_property
    def _wait_share(self) -> float:
        """Readers that do nothing else queue behind each other, and wait longer than a loader's.

        So the waits are scaled until the model, given the real run's CPU time, gives its rate.
        """
        staged, delivered = self._from_stages(None), self._trial("delivered")
        if delivered.samples_per_s > _HELD_BACK_FRACTION * staged.consumed_samples_per_s:
            return 1
        cpu_s = self._per_sample(self._cores_used(delivered), delivered)
        own_s = max(cpu_s - staged.step_cpu_s - staged.reads.cpu_s, staged.loader_cpu_s / 2)
        as_run = replace(staged, loader_cpu_s=own_s)
        return solve(
            lambda share: _with_waits(as_run, share).worked_samples_per_s - delivered.samples_per_s,
            _MAX_CORRECTION,
        )

    def _from_stages(self, name: str | None) -> Pipeline:
        feed = self.feed
        loader, own = self.loaders[name or feed.loader], self.loaders[feed.loader]
        ceiling, copy = self._trial("ceiling"), feed.rate("copy")
        when_busy = feed.rate("busy-ceiling") or ceiling.samples_per_s
        decoding = feed.gpu_decoding if loader.decodes_on_gpu else None
        return Pipeline(
            ceiling_samples_per_s=ceiling.samples_per_s,
            busy_delay_s=max(0, 1 / when_busy - 1 / ceiling.samples_per_s),
            copy_s=loader.value_bytes / own.value_bytes / copy if copy else 0,
            step_cpu_s=self._per_sample(ceiling.evidence.job_cores or 0, ceiling)
            + (decoding.sample_cpu_s if decoding else 0),
            decoder=self._gpu_decoder(decoding) if decoding else GpuDecoder(),
            loader_cpu_s=self._loader_cpu_s(name or feed.loader),
            reads=Reads() if loader.keeps_files_in_memory else self._reads(loader, own),
            cores=self.cores * feed.node_count,
            workers=max(1, feed.workers) * feed.rank_count,
            overlaps_the_step=loader.overlaps_the_step
            and (feed.workers > 0 or feed.consumer != "cpu"),
        )

    def _gpu_decoder(self, decoding: GpuDecoding) -> GpuDecoder:
        """The share of its time that the step lost, spread over the samples decoded meanwhile."""
        rate = decoding.samples_per_s * self.feed.rank_count
        kept = self._trial("decoding-ceiling").samples_per_s / self._trial("ceiling").samples_per_s
        return GpuDecoder(step_delay_s=max(0, 1 - kept) / rate, most_samples_per_s=rate)

    @property
    def cores(self) -> float:
        """On this node, less what others use, unless a quota is tighter still."""
        others = self._trial("decode").evidence.other_cores or 0
        left = max(len(self.machine.allowed_cpus) - others, 0.1)
        return min(left, self.machine.usable_cores)

    def rate(self, changed: Pipeline) -> float:
        """Corrected by how far the model is from this run, where the same thing limits both."""
        current, delivered = self.pipeline(), self._trial("delivered").samples_per_s
        if current.limit != changed.limit or current.limit in ("consumer", "gpu-decoder"):
            return changed.rate()
        factor = min(max(delivered / current.rate(), 1 / _MAX_CORRECTION), _MAX_CORRECTION)
        if current.reads.most_samples_per_s < current.worked_samples_per_s:
            is_same_cap = changed.reads.most_samples_per_s == current.reads.most_samples_per_s
            return changed.rate(cap_factor=factor if is_same_cap else 1)
        return changed.rate(work_factor=factor)

    def _cost_of(self, name: str) -> float | None:
        return self.feed.sample_cpu_s.get(self.loaders[name].decodes_as or name)

    def _trial(self, name: TrialName) -> Trial:
        trial = self.feed.trial(name)
        assert trial is not None
        return trial

    def _per_sample(self, cores: float, trial: Trial) -> float:
        """Cores are seen on this node alone, and the others are taken to be like it."""
        return cores * self.feed.node_count / trial.samples_per_s

    def _loader_cpu_s(self, name: str) -> float:
        decode = self._trial("decode")
        measured_s = self._per_sample(decode.evidence.job_cores or 0, decode)
        own_s, other_s = self._cost_of(self.feed.loader), self._cost_of(name)
        if own_s is None or other_s is None:
            return measured_s
        # That trial also counted the spinning of idle threads, or of the GPU decoder's.
        if self.feed.workers == 0 or self.feed.decodes_on_gpu:
            return other_s
        # The decode trial is longer, and has the whole pipeline's overhead. But it may have left
        # cores idle, and a busy machine's samples are dearer.
        scale = measured_s / own_s
        return other_s * (scale if is_saturated(decode, self.machine) else max(1, scale))

    def _reads(self, loader: Loader, own: Loader) -> Reads:
        current = self._reads_from(self._trial("storage"), self.feed.trial("storage-more-readers"))
        if loader.read_pattern == own.read_pattern:
            return current
        probe_name = _PROBES.get(loader.read_pattern)
        if probe := probe_name and self.feed.trial(probe_name):
            reads = self._reads_from(probe, None)
            if loader.read_pattern == "buffered-stream":  # on threads of its own, so none waits
                reads = replace(reads, wait_s=0)
            if loader.read_pattern in STREAMS:  # read-ahead already keeps several in flight
                return replace(reads, most_samples_per_s=probe.samples_per_s)
            return reads
        scale = self.sample_bytes(loader) / self.sample_bytes(own)
        return Reads(
            cpu_s=current.cpu_s * scale,
            wait_s=current.wait_s * scale,
            most_samples_per_s=current.most_samples_per_s / scale,
            is_measured=False,
        )

    def _cores_used(self, trial: Trial) -> float:
        """A FUSE server's or the kernel's work for its reads takes cores too, but no quota."""
        seen = trial.evidence
        induced = (seen.other_cores or 0) - (self._trial("decode").evidence.other_cores or 0)
        shares_cores = self.machine.usable_cores >= len(self.machine.allowed_cpus)
        return (seen.job_cores or 0) + max(0, induced) * shares_cores

    def _reads_from(self, trial: Trial, with_more_readers: Trial | None) -> Reads:
        cpu_s = self._per_sample(self._cores_used(trial), trial)
        if storage_is_capped(self.feed, self.machine):
            # Readers queue for the cap, so their waits say nothing of a single read's.
            cap = max(one.samples_per_s for one in (trial, with_more_readers) if one)
            return Reads(cpu_s=cpu_s, most_samples_per_s=cap)
        runnable_s = self._per_sample(trial.evidence.run_queue_cores or 0, trial)
        wait_s = (trial.readers or 1) / trial.samples_per_s - cpu_s - runnable_s
        return Reads(cpu_s=cpu_s, wait_s=max(0, wait_s), most_samples_per_s=self._known_room(trial))

    def _known_room(self, trial: Trial) -> float:
        """No cap was reached, so the most that fio or this trial got is all that is known."""
        if self.feed.cache == "warm" or self.feed.trial("storage-more-readers"):
            return math.inf
        stream = fastest(self.fio, "sequential-read")
        sample_bytes = self.sample_bytes(self.loaders[self.feed.loader])
        by_fio = stream.bytes_per_s * self.feed.node_count / sample_bytes if stream else 0
        return max(trial.samples_per_s, by_fio)

    def sample_bytes(self, loader: Loader) -> float:
        return loader.sample_bytes or self.feed.dataset.sample_bytes


def _with_waits(pipeline: Pipeline, share: float) -> Pipeline:
    return replace(pipeline, reads=replace(pipeline.reads, wait_s=share * pipeline.reads.wait_s))
