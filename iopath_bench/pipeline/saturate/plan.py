"""Settles everything that the settings leave open."""

import math
import os
from dataclasses import dataclass

from msgspec.structs import replace

from iopath_bench.core import units
from iopath_bench.core.errors import InputError, unknown_name
from iopath_bench.core.profile_schema import Profile
from iopath_bench.data.catalog import Loader, loader_name, loaders_for
from iopath_bench.data.record import Cache, Dataset, is_local
from iopath_bench.models.catalog import Demand, Model, all_models, find_model
from iopath_bench.models.record import Consumer
from iopath_bench.pipeline.record.feed import Feed
from iopath_bench.pipeline.saturate import requirements
from iopath_bench.pipeline.settings import SaturateSettings
from iopath_bench.process.scratch import default_scratch
from iopath_bench.process.torchrun import Cluster, find_cluster
from iopath_bench.storage.settings import StorageSettings
from iopath_bench.system.gpu import visible_gpus
from iopath_bench.system.installed import is_installed, require_framework, require_modules
from iopath_bench.system.machine import has_gpu
from iopath_bench.system.record.machine import CACHEABLE_SHARE_OF_MEMORY, Machine

_MAX_DEFAULT_WORKERS = {"images": 32, "tokens": 8, "volumes": 16}
_MAX_WORKERS_FOR_A_CPU = 4  # it trains so slowly that more would only lengthen each round
_FRAMEWORK_BYTES = 600_000_000
_BATCHES_IN_FLIGHT_EACH = 3
_MIN_CACHEABLE_BYTES = 2**26
_FIO_JOBS = ("sequential-read", "random-read")


@dataclass(frozen=True, kw_only=True)
class Plan:
    settings: SaturateSettings
    """With the loader, the workers, the batch size and the scratch folder filled in."""
    fio: StorageSettings
    machine: Machine
    model: Model
    loaders: dict[str, Loader]
    """Those that can run here."""
    consumer: Consumer
    demand: Demand | None
    workers: int
    """For each rank."""
    batch_size: int
    scratch: str
    cluster: Cluster
    gpus: list[str]

    @property
    def loader(self) -> Loader:
        return self.loaders[self.settings.loader]

    @property
    def local_ranks(self) -> int:
        return self.settings.gpus or 1

    @property
    def rank_count(self) -> int:
        return self.local_ranks * self.cluster.node_count

    @property
    def cores_each(self) -> int:
        return math.ceil(self.machine.usable_cores / self.local_ranks)

    @property
    def batch_bytes(self) -> int:
        """As the workers hand it over."""
        if self.loader.decodes_on_gpu:
            return self.batch_size * self.model.sample_bytes
        return self.batch_size * self.model.input_values * self.loader.value_bytes

    @property
    def cacheable_bytes(self) -> int:
        """What is left for the page cache, once the job itself has its memory."""
        usable = self.machine.usable_memory_bytes
        queues = self.batch_bytes * _BATCHES_IN_FLIGHT_EACH * max(1, self.workers)
        left = usable - self.local_ranks * (_FRAMEWORK_BYTES + queues)
        return max(min(int(CACHEABLE_SHARE_OF_MEMORY * usable), left), _MIN_CACHEABLE_BYTES)

    def cache_for(self, dataset: Dataset) -> Cache:
        """The generated set is small, but stands for a dataset that is larger than memory."""
        if self.loader.keeps_files_in_memory:
            return "warm"
        if self.settings.cache != "auto":
            return self.settings.cache
        growth = (self.loader.sample_bytes or dataset.sample_bytes) / dataset.sample_bytes
        fits = dataset.fully_listed and growth * dataset.total_bytes <= self.cacheable_bytes
        # Each node has a cache of its own, and all must run the same trials.
        is_alone = self.cluster.node_count == 1
        can_stay = is_local(dataset.path) and not dataset.generated
        return "warm" if fits and is_alone and can_stay else "cold"

    def blank_feed(self, dataset: Dataset) -> Feed:
        if self.model.samples_per_file > 1:
            dataset = replace(dataset, fixed_sample_bytes=self.model.sample_bytes)
        return Feed(
            model=self.settings.model,
            framework=self.settings.framework,
            loader=self.settings.loader,
            workers=self.workers,
            batch_size=self.batch_size,
            decodes_on_gpu=self.loader.decodes_on_gpu,
            sends_float32=self.model.data == "images" and self.loader.value_bytes == 4,
            rank_count=self.rank_count,
            node_count=self.cluster.node_count,
            cache=self.cache_for(dataset),
            cacheable_bytes=self.cacheable_bytes,
            dataset=dataset,
            stored_sample_bytes=self.loader.sample_bytes,
            consumer=self.consumer,
            demand_source=self.demand.source if self.demand else None,
        )


def make_plan(profile: Profile, machine: Machine) -> Plan:
    settings = profile.saturate
    model = find_model(settings.model)
    if not model.has_a_loader:
        raise InputError(
            f"iopath has no files to feed {settings.model} with.",
            "`iopath bench train` times it; --workload takes a loader of your own.",
        )
    demand = (
        None if settings.emulate is None else find_demand(settings.emulate, settings.model, model)
    )
    use_gpu = settings.device == "auto" and has_gpu(machine)
    consumer: Consumer = "emulated" if demand else "gpu" if use_gpu else "cpu"
    if consumer != "emulated" or not loaders_for(model.data, settings.framework):
        requirements.require_builder(settings, model)
    loader = loader_name(model.data, settings.framework, settings.loader)
    cluster = find_cluster() if settings.gpus else Cluster()
    if settings.verify and cluster.node_count > 1:
        raise InputError(
            "--verify works on one node.", "leave it out, or run it on one node alone."
        )
    workers = settings.workers
    if workers is None:
        most = _MAX_WORKERS_FOR_A_CPU if consumer == "cpu" else _MAX_DEFAULT_WORKERS[model.data]
        workers = min(math.ceil(machine.usable_cores / (settings.gpus or 1)), most)
    usual_batch_size = model.cpu_batch_size if consumer == "cpu" else model.batch_size
    batch_size = settings.batch_size or usual_batch_size
    scratch = os.path.abspath(os.path.expanduser(settings.scratch or default_scratch()))
    plan = Plan(
        settings=replace(
            settings,
            loader=loader,
            workers=workers,
            batch_size=batch_size,
            scratch=scratch,
            fio=settings.fio and cluster.node_count == 1,  # the nodes' tests would not line up
        ),
        fio=replace(
            profile.storage,
            job_s=settings.fio_job_s,
            layout_s=settings.fio_job_s / 2,
            jobs={name: profile.storage.jobs[name] for name in _FIO_JOBS},
        ),
        machine=machine,
        model=model,
        loaders={
            name: entry
            for name, entry in loaders_for(model.data, settings.framework).items()
            if name == loader or _can_run(entry, consumer)
        },
        consumer=consumer,
        demand=demand,
        workers=workers,
        batch_size=batch_size,
        scratch=scratch,
        cluster=cluster,
        gpus=_own_gpus(settings.gpus or 1, cluster, machine) if consumer == "gpu" else [],
    )
    _check(plan)
    return plan


def _can_run(loader: Loader, consumer: Consumer) -> bool:
    has_its_device = consumer == "gpu" or not loader.decodes_on_gpu
    return has_its_device and is_installed(loader.needs)


def _check(plan: Plan) -> None:
    settings = plan.settings
    if plan.loader.decodes_on_gpu and plan.consumer != "gpu":
        raise InputError(
            f"--loader {settings.loader} decodes on a real GPU, and this run uses none.",
            "leave out --emulate and --device cpu; with no GPU, try --loader fast.",
        )
    require_framework(settings.framework)
    require_modules(f"--loader {settings.loader}", plan.loader.needs, "torch")
    if plan.consumer != "emulated":
        require_modules(settings.model, plan.model.needs, plan.model.extra)
    if plan.rank_count > 1:
        require_modules("--gpus, for torchrun,", ["torch"], "torch")
    if settings.framework == "torch" and plan.workers:
        requirements.require_shared_memory(plan.machine, plan.batch_bytes)


def _own_gpus(count: int, cluster: Cluster, machine: Machine) -> list[str]:
    if count * cluster.node_count == 1:
        return []
    visible = visible_gpus(len(machine.gpus) if machine.gpus else count)
    if len(visible) < count:
        raise InputError(
            f"--gpus {count} asks for more than the {units.count(len(visible), 'GPU')} in sight.",
            "to see whether this node could feed that many, add --emulate.",
        )
    # Several iopaths on one host share its GPUs out, unless the launcher already has.
    first = cluster.place_on_host * count
    return visible[first : first + count] if first + count <= len(visible) else visible[:count]


def find_demand(emulate: str | float, model_name: str, model: Model) -> Demand:
    try:
        samples_per_s = float(emulate)
    except ValueError:
        name = str(emulate).lower().replace(" ", "")
        if name in model.demand:
            return model.demand[name]
        known = {name for entry in all_models().values() for name in entry.demand}
        if name not in known:
            raise unknown_name("accelerator", str(emulate), known) from None
        raise InputError(
            f"the catalog has no figure for {model_name} on {name}.",
            "give --emulate a rate in samples/s"
            + (f", or one of: {', '.join(model.demand)}." if model.demand else "."),
        ) from None
    if not 0 < samples_per_s < math.inf:
        raise InputError(
            f"--emulate {emulate} is no rate.", "give samples/s above 0, such as 2000."
        )
    return Demand(samples_per_s=samples_per_s, source="given with --emulate")
