"""Settles what the settings leave open for a model, and refuses early what cannot work here."""

import math
import os
from dataclasses import dataclass

from msgspec.structs import replace

from iopath_bench.core import units
from iopath_bench.core.errors import InputError, MeasurementError, unknown_name
from iopath_bench.data.catalog import Loader, loader_name, loaders_for
from iopath_bench.data.record import Cache, Dataset, is_local
from iopath_bench.models.catalog import Demand, Model, all_models, find_model
from iopath_bench.models.record import Consumer
from iopath_bench.pipeline.ranks import Placement, place_ranks
from iopath_bench.pipeline.record.feed import Feed
from iopath_bench.pipeline.settings import SaturateSettings
from iopath_bench.process.scratch import default_scratch
from iopath_bench.system.installed import is_installed, require_framework, require_modules
from iopath_bench.system.machine import has_gpu
from iopath_bench.system.record.machine import Machine

_MAX_DEFAULT_WORKERS = {"images": 32, "tokens": 8, "volumes": 16}
_MAX_WORKERS_FOR_A_CPU = 4  # it trains so slowly that more would only lengthen each round
_BATCHES_IN_FLIGHT_EACH = 3


@dataclass(frozen=True, kw_only=True)
class Plan:
    settings: SaturateSettings
    """With the loader, the workers, the batch size and the scratch folder filled in."""
    machine: Machine
    placement: Placement
    model: Model
    loaders: dict[str, Loader]
    """Those that can run here."""
    consumer: Consumer
    demand: Demand | None
    workers: int
    """For each rank."""
    batch_size: int
    scratch: str

    @property
    def loader(self) -> Loader:
        return self.loaders[self.settings.loader]

    @property
    def cores_each(self) -> int:
        return math.ceil(self.machine.usable_cores / self.placement.local_ranks)

    @property
    def batch_bytes(self) -> int:
        """As the workers hand it over."""
        if self.loader.decodes_on_gpu:
            return self.batch_size * self.model.sample_bytes
        return self.batch_size * self.model.input_values * self.loader.value_bytes

    @property
    def cacheable_bytes(self) -> int:
        queued_bytes = self.batch_bytes * _BATCHES_IN_FLIGHT_EACH * max(1, self.workers)
        return self.placement.cacheable_bytes(self.machine, queued_bytes)

    def cache_for(self, dataset: Dataset) -> Cache:
        """The generated set is small, but stands for a dataset that is larger than memory."""
        if self.loader.keeps_files_in_memory:
            return "warm"
        if self.settings.cache != "auto":
            return self.settings.cache
        if dataset.generated or self.placement.spans_nodes or not is_local(dataset.path):
            return "cold"
        growth = (self.loader.sample_bytes or dataset.sample_bytes) / dataset.sample_bytes
        fits = dataset.fully_listed and growth * dataset.total_bytes <= self.cacheable_bytes
        return "warm" if fits else "cold"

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
            rank_count=self.placement.rank_count,
            node_count=self.placement.cluster.node_count,
            cache=self.cache_for(dataset),
            cacheable_bytes=self.cacheable_bytes,
            dataset=dataset,
            stored_sample_bytes=self.loader.sample_bytes,
            consumer=self.consumer,
            demand_source=self.demand.source if self.demand else None,
        )


def make_plan(settings: SaturateSettings, machine: Machine) -> Plan:
    model = find_model(settings.model)
    if not model.has_a_loader:
        raise InputError(
            f"iopath has no files to feed {settings.model} with.",
            "`iopath bench train` times it; --workload takes a loader of your own.",
        )
    demand, known = find_demand(settings), loaders_for(model.data, settings.framework)
    use_gpu = settings.device == "auto" and has_gpu(machine)
    consumer: Consumer = "emulated" if demand else "gpu" if use_gpu else "cpu"
    if consumer != "emulated" or not known:
        _require_builder(settings, model)
    loader = loader_name(model.data, settings.framework, settings.loader)
    placement = place_ranks(settings, machine, on_gpus=consumer == "gpu")
    workers = settings.workers
    if workers is None:
        limit = _MAX_WORKERS_FOR_A_CPU if consumer == "cpu" else _MAX_DEFAULT_WORKERS[model.data]
        workers = min(math.ceil(machine.usable_cores / placement.local_ranks), limit)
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
            fio=settings.fio and not placement.spans_nodes,  # the nodes' tests would not line up
        ),
        machine=machine,
        placement=placement,
        model=model,
        loaders={
            name: one for name, one in known.items() if name == loader or _runs(one, consumer)
        },
        consumer=consumer,
        demand=demand,
        workers=workers,
        batch_size=batch_size,
        scratch=scratch,
    )
    _check(plan)
    return plan


def _runs(loader: Loader, consumer: Consumer) -> bool:
    return (consumer == "gpu" or not loader.decodes_on_gpu) and is_installed(loader.needs)


def _require_builder(settings: SaturateSettings, model: Model) -> None:
    if model.task in ("yolo", "detr"):
        raise InputError(
            f"iopath's loaders have no bounding boxes to train {settings.model} on.",
            "give --emulate its rate from `iopath bench train`, or use --workload.",
        )
    if settings.framework not in model.builders:
        others = [name for name, one in all_models().items() if settings.framework in one.builders]
        raise InputError(
            f"{settings.model} has no {settings.framework} version.",
            f"these have: {', '.join(others)}.",
        )


def _check(plan: Plan) -> None:
    settings, free = plan.settings, plan.machine.shared_memory_free_bytes
    if plan.loader.decodes_on_gpu and plan.consumer != "gpu":
        raise InputError(
            f"--loader {settings.loader} decodes on a real GPU, and this run uses none.",
            "leave out --emulate and --device cpu; with no GPU, try --loader fast.",
        )
    require_framework(settings.framework)
    require_modules(f"--loader {settings.loader}", plan.loader.needs, "torch")
    if plan.consumer != "emulated":
        require_modules(settings.model, plan.model.needs, plan.model.extra)
    # One batch in use and one being made is the least; a short supply can hang a DataLoader.
    is_short = free is not None and free < 2 * plan.batch_bytes
    if settings.framework == "torch" and plan.workers and is_short:
        raise MeasurementError(
            f"/dev/shm has {units.size(free or 0)} free, and the DataLoader passes batches of "
            f"{units.size(plan.batch_bytes)} through it.",
            "enlarge it (Docker: --shm-size=8g; Kubernetes: a Memory emptyDir at /dev/shm), "
            "or pass --workers 0 or a smaller --batch-size.",
        )


def find_demand(settings: SaturateSettings) -> Demand | None:
    """The pace of an emulated consumer."""
    if (emulate := settings.emulate) is None:
        return None
    try:
        samples_per_s = float(emulate)
    except ValueError:
        name, demands = str(emulate).lower().replace(" ", ""), find_model(settings.model).demand
        if name in demands:
            return demands[name]
        known = {name for entry in all_models().values() for name in entry.demand}
        if name not in known:
            raise unknown_name("accelerator", str(emulate), known) from None
        raise InputError(
            f"the catalog has no figure for {settings.model} on {name}.",
            "give --emulate a rate in samples/s"
            + (f", or one of: {', '.join(demands)}." if demands else "."),
        ) from None
    if not 0 < samples_per_s < math.inf:
        raise InputError(
            f"--emulate needs a number of samples/s or an accelerator's name, not {emulate}.",
            "give a rate above 0, such as 2000, or a name such as h100.",
        )
    return Demand(samples_per_s=samples_per_s, source="given with --emulate")
