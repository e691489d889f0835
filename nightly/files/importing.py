"""Adds a file of past decisions to the log: all or nothing, and never twice.

Rows count only once the record that closes their batch follows, and an import that was cut short
is finished by running it again.
"""

from itertools import compress
from pathlib import Path
from typing import NamedTuple

import polars as pl

from nightly.analysis import unlearned
from nightly.files.batch import Progress, entries, write
from nightly.files.digests import Digests, as_json
from nightly.files.known import known_rows
from nightly.files.past_decisions import TEXT, PastDecisions, read_past_decisions
from nightly.files.reconciling import reconcile
from nightly.files.sheet import Reading
from nightly.files.turns import reprompts
from nightly.files.turns.reading import read_turns
from nightly.files.turns.recoveries import past_decisions
from recovery.config.compiled import Config
from recovery.deployment import Deployment
from recovery.errors import InvalidInput, NotFound
from recovery.events import Imported, ImportUndone
from recovery.ids import fingerprint, new_id
from recovery.log import records
from recovery.log.imports import FinishedImports
from recovery.log.retention import expiry
from recovery.protocol.messages import RECOVERY

_LOCK = "import"


class Tally(NamedTuple):
    """What became of a file's rows."""

    added: int
    known: int
    """Rows that the log already had."""
    updated: int
    """Rows that took the place of an earlier import's."""
    unlabelled: int
    erased: int
    """Rows of calls that were erased, or that retention would erase tonight."""
    warnings: list[str]
    """Columns that will not be learned from, and why."""


def import_log(
    deployment: Deployment,
    path: Path,
    point: str = RECOVERY,
    reading: Reading | None = None,
    progress: Progress | None = None,
) -> Tally:
    """Adds the file's decisions that the log does not have yet."""
    config = deployment.config
    config.menu(point)
    strategies = [*config.strategies, *config.renames]
    past = read_past_decisions(
        path, reading or Reading(), point, strategies, config.feature_kinds, config.zone
    )
    return _add(deployment, path, point, past, progress)


def import_turns(
    deployment: Deployment, path: Path, reading: Reading, progress: Progress | None = None
) -> Tally:
    """Adds the failures in a log of turns, each as a decision for the re-prompt that followed."""
    config = deployment.config
    log = read_turns(path, reading, config.zone, config.listening, config.detector)
    failures = reprompts.failures_of(log.turns)
    if failures.is_empty():
        raise InvalidInput(
            f"{path} has no non-understanding that the bot answered. Nothing was imported."
        )
    past = past_decisions(
        log, reprompts.in_config(failures, config), config.feature_kinds, config.policy.success
    )
    return _add(deployment, path, RECOVERY, past, progress)


def undo_import(deployment: Deployment) -> Imported:
    """Takes the latest import back, and gives its record. What it replaced counts again."""
    store = deployment.store
    with store.lock(_LOCK):
        imports = [*FinishedImports(records.notices(store)).in_force.values()]
        if not imports:
            raise NotFound("There is no import to undo.")
        undoing = ImportUndone(id=new_id(), time=deployment.clock(), batch=imports[-1].batch)
        store.append([records.entry(undoing)])
    return imports[-1]


def _add(
    deployment: Deployment, path: Path, point: str, past: PastDecisions, progress: Progress | None
) -> Tally:
    store = deployment.store
    privacy = deployment.config.privacy
    given = as_json(_stored_features(past, privacy.keep_text), len(past.rows))
    digests = Digests(path, point, past, given, privacy.keep_text)
    with store.lock(_LOCK):
        imports = FinishedImports(records.notices(store))
        known = known_rows(store, imports, past.rows["decision_id"].drop_nulls().to_list())
        plan = reconcile(point, past, digests, known, imports, expiry(privacy, deployment.clock()))
        updated = len(plan.replaces)
        if rows := int(plan.is_new.sum()):
            content = "".join(compress(digests.own, plan.is_new))
            batch = fingerprint(f"{len(imports.ever)} {content}".encode())[:16]
            positions = write(
                store, entries(deployment, point, past, given, digests, plan, batch), rows, progress
            )
            closing = Imported(
                id=new_id(),
                time=deployment.clock(),
                batch=batch,
                rows=rows,
                file=digests.file,
                updated=updated,
                positions=positions,
            )
            store.append([records.entry(closing)])
    return Tally(
        added=rows - updated,
        known=int(plan.is_known.sum()),
        updated=updated,
        unlabelled=past.rows["success"].filter(plan.is_new).null_count(),
        erased=int(plan.is_erased.sum()),
        warnings=_warnings(deployment.config, past),
    )


def _warnings(config: Config, past: PastDecisions) -> list[str]:
    found = unlearned.of_file(
        config, _stored_features(past, config.privacy.keep_text), past.calls()
    )
    if past.repeats:
        found.append(
            f"Left out, as a later row has the same call, turn and time: {past.repeats:,}."
        )
    if past.words and not config.privacy.keep_text:
        found.append(
            f"Not stored, as they hold words and `keep_text` is off: "
            f"{', '.join(f'`{name}`' for name in past.words)}. "
            "Declare under [features] any that is a category."
        )
    return found


def _stored_features(past: PastDecisions, keep_text: bool) -> pl.DataFrame:
    """With `keep_text`, the column `text` is stored too, but as the decision's text."""
    return past.features.drop(name for name in past.words if name == TEXT or not keep_text)
