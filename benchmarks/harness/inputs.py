"""Where the real data is, and how to read a whole log."""

from pathlib import Path

from recovery import events

ROOT = Path(__file__).parents[2]
DATA = ROOT.parent / "shared" / "data"


def logged(store, kind=object):
    found = (events.decoder.decode(body) for _, body in store.scan())
    return [event for event in found if isinstance(event, kind)]
