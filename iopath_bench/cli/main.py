import gc
import sys

from iopath_bench.cli.streams import fit_streams_to_locale


def main() -> None:
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    fit_streams_to_locale()
    try:
        from iopath_bench.cli.app import app  # here, as Ctrl-C may come while it loads

        app(prog_name="iopath")
    except KeyboardInterrupt:
        sys.exit(130)
