"""What each planned step earned: the rewards that were reported before the next one."""

from collections.abc import Sequence
from operator import attrgetter

from nightly.labelling.call import Call
from nightly.labelling.labels import NO_OUTCOME, SPOILT, Label
from nightly.labelling.rules import Labelled, Rules
from recovery.events import Decided, Rewarded


class PlannedRules(Rules):
    """An episode that never closes has no labels."""

    stand_together = True

    def labels(self, decisions: Sequence[Decided], call: Call) -> Labelled:
        episode: list[Decided | Rewarded] = []
        for event in [*sorted(call.steps, key=attrgetter("time")), *_closing_reward(call)]:
            episode.append(event)
            if isinstance(event, Rewarded) and event.ends_episode:
                yield from _episode(episode, call, is_closed=True)
                episode = []
        was_paid = any(isinstance(event, Rewarded) and event.reward for event in episode)
        yield from _episode(episode, call, is_closed=was_paid and call.end is not None)


def _closing_reward(call: Call) -> list[Rewarded]:
    reward = call.success if call.reward is None else call.reward
    if reward is None:
        return []
    return [Rewarded(id="", time=0, reward=float(reward), ends_episode=True)]


def _episode(events: list[Decided | Rewarded], call: Call, is_closed: bool) -> Labelled:
    steps: list[Decided] = []
    rewards: list[float] = []
    for event in events:
        if isinstance(event, Decided):
            steps.append(event)
            rewards.append(0.0)
        elif steps:
            rewards[-1] += event.reward
    is_spoilt = any(_spoils(event, call) for event in events)
    for step, reward in zip(steps, rewards, strict=True):
        if is_spoilt:
            yield step, SPOILT
        elif is_closed:
            yield (
                step,
                Label("none", "a step of an episode", reward, ends_episode=step is steps[-1]),
            )
        else:
            yield step, NO_OUTCOME


def _spoils(event: Decided | Rewarded, call: Call) -> bool:
    if isinstance(event, Rewarded):
        return event.played_fallback
    correction = call.corrections.get(event.id)
    return correction is not None and correction.label in ("not_played", "not_user")


RULES = PlannedRules
