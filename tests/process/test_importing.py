import subprocess
import sys

SCRIPT = """
import gc, weakref
from iopath_bench.process.importing import import_heavy

class Cycle:
    def __init__(self):
        self.itself = self

before = weakref.ref(Cycle())
assert import_heavy("decimal").Decimal(1)
after = weakref.ref(Cycle())
gc.collect()
print(gc.isenabled(), gc.get_freeze_count() > 0, before(), after())
"""


def test_garbage_from_before_and_after_an_import_is_still_collected():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.stdout.split() == ["True", "True", "None", "None"], done.stderr
