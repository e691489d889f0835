"""`recovery erase`."""

from service.cli.terminal import DEFAULT_CONFIG, ConfigPath, open_engine, say


def erase(call_id: str, config: ConfigPath = DEFAULT_CONFIG) -> None:
    """Remove one call from the log for good."""
    with open_engine(config) as engine:
        engine.erase(call_id)
    say("Erased. Backups and exported files still hold the call.")
