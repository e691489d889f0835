"""One worker process: its engine, and a thread that follows the config file."""

import gc
import logging
import multiprocessing
import os
import threading

from flask import Flask

from recovery.engine import DEADLINE, Engine
from recovery.errors import StoreUnavailable
from recovery.points import Policies
from service.app import create_app
from service.keys import Keys
from service.runtime import POLL_SECONDS, Runtime

_logger = logging.getLogger(__name__)


def load(runtime: Runtime, keys: Keys) -> Flask:
    """Starts even while the store is down or the config file is broken."""
    engine = Engine(runtime.setup(), patience=DEADLINE)
    try:
        engine.refresh()
    except StoreUnavailable:
        engine.policies = Policies(engine.setup, runtime.version())
    app = create_app(engine, keys, runtime.ask_for_survey)
    threading.Thread(target=_follow, args=(engine, runtime), name="config", daemon=True).start()
    gc.freeze()  # What was loaded so far lives for good: spare the collector from walking it.
    return app


def _follow(engine: Engine, runtime: Runtime) -> None:
    """Ends the process with its parent: an orphan would go on sharing the port with the next server."""
    parent, stamp, version = multiprocessing.parent_process(), runtime.config_stamp(), None
    while parent:
        parent.join(POLL_SECONDS)
        if not parent.is_alive():
            os._exit(1)
        try:
            if stamp != (stamp := runtime.config_stamp()):
                engine.reconfigure(runtime.setup())
            if version is not (version := engine.policies.version) and version:
                runtime.keep_version(version)
        except OSError as error:
            _logger.error("cannot use the server's temporary folder: %s", error.strerror)
