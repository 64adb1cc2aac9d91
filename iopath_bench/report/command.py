from iopath_bench.core.options import entry_point
from iopath_bench.core.record import Record
from iopath_bench.core.record_files import load_record
from iopath_bench.report.settings import ReportOptions


@entry_point
def report(options: ReportOptions) -> Record:
    return load_record(options.record)
