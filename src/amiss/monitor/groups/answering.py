"""Carry out what a monitor's owner asks: accept, dismiss, confirm, and undo. Each returns its reply."""

from typing import Literal

import msgspec

from amiss.alerting.examples import Example
from amiss.alerting.outages import is_of_all
from amiss.alerting.tracker import Incident
from amiss.core.formatting import counted, duration, listing
from amiss.errors import AmissError
from amiss.metrics.stream import MetricStream
from amiss.monitor.answers import PAST_TENSE, Answer
from amiss.monitor.groups import accepting, metrics, missed
from amiss.monitor.groups.registry import GroupRegistry
from amiss.monitor.notices import LIMIT, QUERY, SILENT, iso
from amiss.schema.batch import Key, title_of

MARGIN = 1e-3  # seconds, so that a range holds the rows at its ends

Action = Literal["accept", "dismiss", "confirm", "undo"]


class Request(msgspec.Struct):
    """An answer to an incident; or else to a range of time, of one group or of all; or one to take back."""

    verb: Action
    incident: str | None = None
    group: tuple[str, ...] | None = None
    start: float = 0.0
    end: float = 0.0
    metrics: tuple[str, ...] = ()
    every: float = 0.0
    number: int | None = None  # of the answer to take back; by default the last


def carry_out(registry: GroupRegistry, request: Request, now: float) -> str:
    if request.group is not None and len(request.group) != len(registry.config.by):
        by = ", ".join(registry.config.by)
        raise AmissError(f"name the group by its {by}" if by else "this monitor has no groups; drop --group")
    if request.verb == "undo":
        return _undo(registry, request.number)
    names = metrics.named(registry, request.metrics)
    answer = Answer(registry.books.answered + 1, request.verb, now, request.group, request.start, request.end)
    answer = answer.replace(metrics=names, every=request.every)
    if request.incident is not None:
        incident = _unanswered(registry, request.incident)
        answer = answer.replace(group=incident.group, start=incident.start, end=incident.end, incident=incident.name)
        answer = answer.replace(family=_family_of(registry, incident.group))
        answer, reply = OF_INCIDENTS[request.verb](registry, answer, incident)
    else:
        if request.group is not None and registry.schema.key_of(request.group) not in registry.groups:
            known = listing(title_of(each.name) for each in registry.groups.values())
            raise AmissError(f"there is no group {title_of(request.group)!r}; choose from {known}")
        answer = answer.replace(family=_family_of(registry, request.group))
        answer, reply = (_accept_range if request.verb == "accept" else _confirm_range)(registry, answer)
    registry.books.answered = answer.number
    registry.books.answers = [*registry.books.answers, answer]
    _reconsider(registry, answer)
    return f"{reply} This is answer {answer.number}, which amiss undo takes back."


def open_and_confirmed(registry: GroupRegistry) -> list[tuple[int, Incident]]:
    """The confirmations, by their places, whose incidents are still going on; for `lengthen`."""
    found = []
    for place, answer in enumerate(registry.books.answers):
        incident = _still_tracked(registry, answer) if answer.verb == "confirm" else None
        if incident is not None:
            found.append((place, incident))
    return found


def lengthen(registry: GroupRegistry, confirmed: list[tuple[int, Incident]]) -> None:
    """Have each confirmation cover its incident's latest rows too, so that those are never learnt."""
    answers = registry.books.answers
    for place, incident in confirmed:
        answers[place] = answers[place].replace(end=incident.end)


def _family_of(registry: GroupRegistry, name: Key | None) -> Key | None:
    """None for all groups. A query's incident is of none."""
    if name is None or len(name) != len(registry.schema.by):
        return None
    return registry.family_of(registry.schema.key_of(name))


def _unanswered(registry: GroupRegistry, name: str) -> Incident:
    """An incident has one answer, unless each accepts other metrics of it, or it has been told again since."""
    incident = registry.incident_named(name)
    if incident is None:
        raise AmissError(f"there is no open or recent incident {name!r}; amiss status lists them")
    for answer in registry.books.answers:
        has_grown = answer.verb == "dismiss" and (registry.is_open(name) or _has_outgrown(incident, answer))
        if answer.incident == name and not answer.metrics and not has_grown:
            raise AmissError(
                f"incident {name} is already {PAST_TENSE[answer.verb]}; to change that, undo answer {answer.number}"
            )
    return incident


def _has_outgrown(incident: Incident, dismissal: Answer) -> bool:
    def extent(found: list[Example] | tuple[Example, ...]) -> list[tuple[str, float | str]]:
        return [(each.part, each.gist or each.change) for each in found]

    return not incident.topic and extent(incident.as_examples(is_fault=False)) != extent(dismissal.examples)


def _accept_incident(registry: GroupRegistry, answer: Answer, incident: Incident) -> tuple[Answer, str]:
    """Learn an incident's rows; or stop missing the group or the metric that it misses."""
    is_open = registry.is_open(incident.name)
    if is_of_all(incident.group):
        raise AmissError(
            f"incident {incident.name} is a small change, which the groups learn by themselves; dismiss it"
        )
    if not incident.topic:
        end = answer.given if is_open else incident.end + MARGIN
        answer = answer.replace(start=incident.start - MARGIN, end=end)
        return _accept_range(registry, answer.replace(metrics=answer.metrics or _unshared(registry, answer, incident)))
    if incident.topic == LIMIT:
        raise AmissError(f"incident {incident.name} has no rows to accept; dismiss it, or change the limit in the file")
    if not is_open or incident.topic == "source":
        raise AmissError(f"incident {incident.name} has no rows to accept" + ("" if is_open else ", and is over"))
    if incident.topic == SILENT:
        accepting.accept_as_gone(registry, answer)
        return answer.replace(has_changed_model=True), f"Forgot {title_of(incident.group) or 'the baseline'}."
    metrics.drop(registry, [incident.cause], answer.given, "accepted as gone")
    return answer.replace(metrics=(incident.cause,)), f"Dropped {incident.cause}. It is learnt again if it comes back."


def _unshared(registry: GroupRegistry, answer: Answer, incident: Incident) -> tuple[str, ...]:
    """The metrics that no other incident of that time blames, since that one may be real; or none, if that is all."""
    key = registry.schema.key_of(incident.group)
    model = registry.baselines.by_key.get(key)
    ended = [each for each in registry.books.recent if each.group == incident.group and not each.topic]
    others = [*registry.incidents_of(key), *(each for each in ended if answer.overlaps(each.start, each.end + MARGIN))]
    blamed = {cause for other in others if other.start < answer.end for cause in other.named}
    blamed -= set(incident.named)
    if not blamed or model is None or not isinstance(model.detector, MetricStream):
        return ()
    return tuple(name for name in model.detector.names if name not in blamed)


def _accept_range(registry: GroupRegistry, answer: Answer) -> tuple[Answer, str]:
    """Learn a group's rows in the past part of a range. The rest is a deploy window, and so is one that recurs."""
    now, step, settled = answer.given, registry.config.step, registry.source.settled(answer.given)
    what = " of ".join(filter(None, [listing(answer.metrics), title_of(answer.group or ())]))
    whose = f" of {what}" if what else ""
    if answer.every:
        if answer.end - answer.start >= answer.every:
            raise AmissError(f"the window lasts {duration(answer.end - answer.start)}; --every must be longer")
        span = f"from {iso(answer.start // 1)} to {iso(answer.end // 1)}, and again every {duration(answer.every)}"
        return answer.replace(is_window=True), f"No new incident{whose} is told {span}."

    said = []
    is_coming = answer.end > now + step
    if answer.start < (settled - step if is_coming else now):
        if answer.group is None:
            raise AmissError(f"name the group by its {', '.join(registry.schema.by)}, or give a range in the future")
        count = accepting.accept_rows(registry, answer, min(answer.end, settled))
        answer = answer.replace(has_changed_model=True)
        said.append(f"Accepted {counted(count, 'row')}{whose} as normal.")
    if is_coming or not said:
        answer = answer.replace(is_window=True)
        replaced = _replace_windows(registry, answer)
        span = f"from {iso(max(answer.start, now) // 1)} to {iso(answer.end // 1)}"
        said.append(f"No new incident{whose} is told {span}.")
        said += [f"That replaces the window of answer {number}." for number in replaced]
    return answer, " ".join(said)


def _replace_windows(registry: GroupRegistry, new: Answer) -> list[int]:
    """Set aside the single windows that a new one overlaps, for the same groups and metrics. Returns their numbers."""
    replaced = [
        each.number
        for each in registry.books.answers
        if each.is_window and not each.every and not each.replaced_by and each.overlaps(new.start, new.end)
        if (each.family, each.metrics) == (new.family, new.metrics)
    ]
    registry.books.answers = [
        each.replace(replaced_by=new.number) if each.number in replaced else each for each in registry.books.answers
    ]
    return replaced


def _dismiss(registry: GroupRegistry, answer: Answer, incident: Incident) -> tuple[Answer, str]:
    answer = answer.replace(examples=_examples_of(registry, incident, is_fault=False))
    if registry.is_open(incident.name):
        registry.tell("resolved", incident.snapshot(), "dismissed")
        if incident.topic == SILENT:
            group = registry.groups[registry.schema.key_of(incident.group)]
            group.silence = None
            group.was_absent = True
        else:
            answer = answer.replace(told_as=incident.told_as)
            incident.told_as = None
            incident.lasted = -1.0
    if incident.topic == LIMIT:
        return answer, f"Dismissed incident {incident.name}. It is told again if the limit comes within hours."
    parts = listing(dict.fromkeys(each.part for each in answer.examples))
    like = "A silence as short" if incident.topic else f"Its like in {parts}"
    return answer, f"Dismissed incident {incident.name}. {like} stays quiet; a larger or longer one still pages."


def _confirm_incident(registry: GroupRegistry, answer: Answer, incident: Incident) -> tuple[Answer, str]:
    answer = answer.replace(examples=_examples_of(registry, incident, is_fault=True))
    return answer, f"Confirmed incident {incident.name}. It is never learnt, and its like pages."


def _examples_of(registry: GroupRegistry, incident: Incident, is_fault: bool) -> tuple[Example, ...]:
    if not incident.topic:
        return tuple(each.replace(incident=incident.number) for each in incident.as_examples(is_fault))
    if incident.topic == SILENT:
        return (Example(SILENT, is_fault, max(incident.end - incident.start, registry.config.silence), 0),)
    if incident.topic == LIMIT and not is_fault and registry.is_open(incident.name):
        return ()
    raise AmissError(f"incident {incident.name} is not about a metric's behaviour, so that answer would teach nothing")


def _confirm_range(registry: GroupRegistry, answer: Answer) -> tuple[Answer, str]:
    """A fault that was missed."""
    if answer.group is None:
        raise AmissError(f"name the group by its {', '.join(registry.schema.by)}")
    answer = answer.replace(end=min(answer.end, answer.given))
    fault = missed.fault_of(registry, answer)
    if fault is None:
        return answer, (
            "Confirmed, and it is never learnt. But no metric stood out from its own noise then, "
            "so its like will not page. Watch a metric that shows it."
        )
    column = next(each for each in registry.schema.columns if each.name == fault.part)
    change = f"{column.format(abs(fault.change))} {'above' if fault.change > 0 else 'below'} the expected value"
    reply = f"Confirmed a fault in {fault.part}, {change}. It is never learnt, and its like pages."
    return answer.replace(examples=(fault,)), reply


def _undo(registry: GroupRegistry, number: int | None) -> str:
    answers = registry.books.answers
    matching = [each for each in answers if number in (None, each.number)]
    if not matching:
        raise AmissError(f"there is no answer {number}; amiss status lists them" if answers else "there is no answer")
    answer = matching[-1]
    if answer.has_changed_model:
        accepting.take_back(registry, answer)
    elif answer.incident.startswith(QUERY):
        watched = {each.name for each in registry.schema.columns}
        if watched.isdisjoint(answer.metrics):
            metrics.add(registry, answer.metrics, answer.given)
    registry.books.answers = [
        each.replace(replaced_by=answer.replaced_by) if each.replaced_by == answer.number else each
        for each in answers
        if each is not answer
    ]
    _reconsider(registry, answer)
    if answer.verb == "dismiss":
        _reopen(registry, answer)
    return f"Took back answer {answer.number}: {answer.text()}."


def _reopen(registry: GroupRegistry, dismissal: Answer) -> None:
    """Tell a dismissed incident again, if it is still going on."""
    group = registry.groups.get(registry.schema.key_of(dismissal.group or ()))
    if group is not None and dismissal.incident.startswith(SILENT):
        group.was_absent = False
    incident = _still_tracked(registry, dismissal)
    is_dismissed = any(each.incident == dismissal.incident for each in registry.books.answers)
    if incident is not None and incident.told_as is None and not is_dismissed:
        incident.told_as = dismissal.told_as or incident.cause
        incident.was_passed_over = False
        incident.minor_rows = 0
        registry.tell("opened", incident.snapshot(), "its dismissal was taken back")


def _still_tracked(registry: GroupRegistry, answer: Answer) -> Incident | None:
    """The incident that an answer was given to, if it is going on, told or not."""
    key = registry.schema.key_of(answer.group or ())
    tracked = registry.tracked(key)
    tracked += registry.groups[key].limits.values() if key in registry.groups else []
    return next((each for each in tracked if each.name == answer.incident), None)


def _reconsider(registry: GroupRegistry, answer: Answer) -> None:
    for key in registry.checker.states if answer.examples else ():
        if registry.family_of(key) == answer.family:
            registry.checker.reconsider(key)


OF_INCIDENTS = {"accept": _accept_incident, "dismiss": _dismiss, "confirm": _confirm_incident}
