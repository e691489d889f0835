"""Every point of one config under one model version."""

from typing import Any, cast

from recovery.config.compiled import Config
from recovery.models.format import Version
from recovery.models.renames import renamed
from recovery.points.base import Point
from recovery.points.kinds import kind_of
from recovery.points.recovery import RecoveryPoint
from recovery.protocol.messages import RECOVERY


class Policies:
    """It never changes, so one assignment replaces the config and the models together."""

    def __init__(self, config: Config, version: Version | None) -> None:
        self.config = config
        self.version = version and renamed(version, config.renames)
        self.number = version.number if version else None
        models = self.version.models if self.version else {}
        self.points: dict[str, Point[Any]] = {
            name: kind_of(name)(config, name, models.get(name)) for name in config.menus
        }
        self.recovery = cast(RecoveryPoint, self.points[RECOVERY])
