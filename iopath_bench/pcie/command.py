from iopath_bench.core.errors import InputError
from iopath_bench.core.options import entry_point
from iopath_bench.core.record import Record
from iopath_bench.core.textfile import display_name
from iopath_bench.pcie.judge.hosts import Judged, judge_saved, judge_tree
from iopath_bench.pcie.measure.saved import read_saved
from iopath_bench.pcie.settings import CheckLinksOptions
from iopath_bench.system.run import Run, recording


@entry_point
def check_links(options: CheckLinksOptions) -> Record:
    """Does every GPU, NVMe drive and NIC have the link it should?

    It judges this machine, or a copy of /sys in `sysfs`, or the text in `source`: what
    `lspci -vv`, `nvidia-smi -q` or the kernel printed, on one host or many.
    """
    source, sysfs, settings = options.source, options.sysfs, options.profile.links
    saved = source if source is not None else sysfs
    if source is not None and sysfs is not None:
        raise InputError("--from and --sysfs each name a whole machine.", "give only one.")
    if options.given.get("under_load") and saved is not None:
        hint = "run it there, without --from or --sysfs."
        raise InputError("--under-load needs the machine itself.", hint)
    if options.given.get("watch_s") and source is not None:
        raise InputError("--watch needs the machine itself.", "run it there, without --from.")
    name = None if saved is None else display_name(saved)
    with recording("check-links", settings, options.listener, source=name) as run:
        if source is None:
            # Imported only now: judging saved text needs no worker.
            from iopath_bench.pcie.observe import observe

            observe(run, sysfs, settings, lambda tree: _keep(run, judge_tree(tree, settings)))
        else:
            _keep(run, judge_saved(read_saved(source), settings))
    return run.record


def _keep(run: Run, judged: Judged) -> None:
    run.record.pci, run.record.links = judged.tree, judged.links
    run.add(judged.findings)
