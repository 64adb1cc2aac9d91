from iopath_bench.core.record_files import encode_record as render

__all__ = ["render"]
