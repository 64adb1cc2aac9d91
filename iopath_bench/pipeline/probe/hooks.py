"""Which modules the probe hooks, as and when the job imports them."""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

TYPE_CHECKING = False  # importing `typing` would slow the start of every Python in the job
if TYPE_CHECKING:
    from .reporter import Reporter

# For each module of the job's: the probe's module and function that hook it.
_HOOKS = {
    "torch.utils.data.dataloader": "torch_data.hook_dataloader",
    "torchdata.stateful_dataloader.stateful_dataloader": "torch_data.hook_stateful_dataloader",
    "torch.autograd": "torch_data.hook_backward",
    "torch._dynamo.trace_rules": "torch_data.hide_from_compiler",
    "iopath_bench.loaders.images.loader": "torch_data.hook_image_loader",
    "tensorflow.python.data.ops.iterator_ops": "tf_data.hook_iterator",
    "tensorflow.python.distribute.input_lib": "tf_data.hook_distributed_iterator",
}
_SAVERS = {
    "torch.serialization": ("save",),
    "torch.distributed.checkpoint.state_dict_saver": ("save",),
    "safetensors.torch": ("save_file",),
    "lightning.fabric.utilities.cloud_io": ("_atomic_save",),
    "lightning_fabric.utilities.cloud_io": ("_atomic_save",),
    "keras.src.saving.saving_api": ("save_model", "save_weights"),
    "tensorflow.python.checkpoint.checkpoint": ("Checkpoint._write",),
}


def install(address: str) -> None:
    finder = _Finder(address)
    sys.meta_path.insert(0, finder)
    for name in (*_HOOKS, *_SAVERS):
        if name in sys.modules:
            finder.hook(sys.modules[name])


class _Finder:
    """Finds nothing itself. It only arranges to hear when a module has been run."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._asking: set[str] = set()

    def find_spec(
        self, fullname: str, path: object = None, target: object = None
    ) -> ModuleSpec | None:
        name = fullname
        if (name not in _HOOKS and name not in _SAVERS) or name in self._asking:
            return None
        self._asking.add(name)  # another tool's finder may ask every finder in turn, as this does
        try:
            finders = (getattr(finder, "find_spec", None) for finder in sys.meta_path)
            specs = (find(name, path, target) for find in finders if find)
            spec: ModuleSpec | None = next(filter(None, specs), None)
        finally:
            self._asking.discard(name)
        if spec and getattr(spec.loader, "name", None) == name:  # a loader of this module alone
            self._hook_after_running(spec.loader)
        return spec

    def _hook_after_running(self, loader: object) -> None:
        wrapping = _own("wrapping")

        def prepare(module: ModuleType) -> object:
            vars(loader).pop("exec_module", None)
            return wrapping.OnReturn(lambda _result: self.hook(module))

        wrapping.observe(loader, "exec_module", prepare)

    def hook(self, module: ModuleType) -> None:
        reporter = _own("reporter").reporter_for(self._address)
        if not _own("wrapping").quietly(_hook, module, reporter):  # a version whose insides differ
            reporter.note("unhooked")


def _hook(module: ModuleType, reporter: Reporter) -> bool:
    if module.__name__ in _HOOKS:
        own_module, function = _HOOKS[module.__name__].split(".")
        getattr(_own(own_module), function)(module, reporter)
    for path in _SAVERS.get(module.__name__, ()):
        owner, _, name = path.rpartition(".")
        saver = getattr(module, owner) if owner else module
        _own("wrapping").observe(saver, name, reporter.prepare_save)
    return True


def _own(name: str) -> ModuleType:
    """Loaded late, since most Pythons that a job starts never import a framework."""
    return importlib.import_module(f"{__package__}.{name}")
