"""Every error that a user can cause or mend. Each message names the cause and the remedy."""


class RecoveryError(Exception):
    """Every error that a user can cause or mend is one of these."""

    status = 400
    """The HTTP status that answers it."""


class ConfigError(RecoveryError, ValueError):
    """The config, or something that it points to, cannot be used."""


class InvalidInput(RecoveryError, ValueError):
    """A request or a file is well-formed but wrong, or past a limit. Nothing was changed."""

    status = 422


class NotFound(RecoveryError, LookupError):
    """No such decision, call, point or model version."""

    status = 404


class Conflict(RecoveryError):
    """An `event_id` was used before with another body, or a version's number is taken."""

    status = 409


class StoreUnavailable(RecoveryError):
    """The store is down, silent, locked or full. Retrying with the same `event_id` is safe."""

    status = 503


class StoreRefused(StoreUnavailable):
    """The store answers, but is of a newer format, is not ours, or may lose data."""


class Damaged(RecoveryError):
    """A model version fails its checksum."""

    status = 409
