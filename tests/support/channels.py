from iopath_bench.process.ranks import Ranks


class Inbox:
    """Stands where the worker's pipe would be."""

    def __init__(self):
        self.events = []
        self.ranks = Ranks()

    def send(self, event):
        self.events.append(event)

    def progress(self, doing, detail=""):
        pass
