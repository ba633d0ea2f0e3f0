"""The one fit, which is also the one update: sample, learn a draft, sketch each chunk, merge.

An input of one chunk is its own sample, so its draft is final. A cluster only changes where the steps run.
"""

from collections.abc import Iterable, Mapping
from functools import partial

import numpy as np

from amiss.alerting import silence
from amiss.core import parallel
from amiss.core.formatting import counted, listing
from amiss.core.progress import steps
from amiss.detector import MIN_SAMPLES, Items, Mergeable
from amiss.drift import testing
from amiss.engine.baselines import Baselines, GroupModel
from amiss.engine.driver import in_chunks_or_whole
from amiss.engine.ordering import in_time_order
from amiss.errors import AmissError, log
from amiss.fitting import census, known_faults, pooling, survey, teaching
from amiss.fitting.passes import Map, map_reduce
from amiss.fitting.sample import Sample
from amiss.io.source import Source
from amiss.io.table import Table
from amiss.schema import labels, uniqueness
from amiss.schema.batch import Batch, Key, groups_of, title_of
from amiss.schema.columns import ColumnChoices
from amiss.schema.repeats import distinct_rows
from amiss.schema.schema import Schema

Sketches = dict[Key, object]


def fit_baselines(
    source: Source, choices: ColumnChoices, method: str | None, options: Mapping[str, object], spread: Map = map
) -> Baselines:
    def work(source: Source) -> Baselines:
        source, schema = survey.inferred(source, choices.given(method, options), spread)
        return _fit_source(Baselines(schema, method, dict(options)), source, spread)

    return in_chunks_or_whole(source, work)


def update_baselines(baselines: Baselines, source: Source, label: str | None = None) -> Baselines:
    """With a `label`, that is the model's from now on."""

    def work(source: Source) -> Baselines:
        if label is None:
            return _fit_source(baselines, source, map)
        table = next(source.chunks())
        name = table.find(label)
        if any(column.name == name for column in baselines.schema.columns):
            raise AmissError(f"the model judges {name!r}, so that cannot be its label; fit again with --label {name}")
        schema = baselines.schema.replace(label=name, normal_label=labels.normal_value(table.frame[name]))
        return _fit_source(baselines.replace(schema=schema), source if source.partitions else Source(table), map)

    return in_chunks_or_whole(baselines.schema.expecting(source), work)


def _fit_source(known: Baselines, source: Source, spread: Map) -> Baselines:
    is_sketched = issubclass(known.detector_class, Mergeable)
    if not is_sketched and not known.detector_class.learns_from_sample:
        source = source.whole(f"the method {known.detector_class.method} learns from all its items at once")
    if not source.partitions:
        (table,) = source.chunks()
        if any(group.faults for group in known.groups) and not len(_unmarked(known.schema, table)[0]):
            history = f"{counted(len(table), 'known fault')} of {table.name}"
            return known_faults.taught(known.replace(history=(*known.history, history)), None, [table])
        batch, history = normal_part(known.schema, table, _way_out(known))
        return _taught(pooling.with_pool(fit_groups(known, batch, history, spread), batch), batch, [table])
    source = source.for_groups(_groups_in_first_chunk(known.schema, source))
    sample = map_reduce(source, partial(_sample_of, known.schema, _way_out(known)), Sample.merged, spread, "Sampling")
    known = known.replace(schema=census.with_levels(known.schema, sample.levels))
    batch = learnable(known.schema, sample.table)
    history = f"{counted(sum(sample.counts.values()), f'normal {known.schema.noun}')} of {source.name}"
    draft = pooling.with_pool(fit_groups(known, batch, history, spread), batch)
    sampled = [key for key, (_, rows) in batch.groups.items() if key in draft.by_key and sample.counts[key] > len(rows)]
    sketches: Sketches = dict.fromkeys(sampled)
    if is_sketched and sampled:
        part = draft.replace(groups=tuple(draft.by_key[key] for key in sampled))
        sketches = map_reduce(source, partial(_sketches_of, part), partial(_merged, part), spread, "Learning")

    groups = dict(draft.by_key)
    for key, sketch in sketches.items():
        group = groups[key]
        before = known.by_key.get(key)
        rows = batch.groups[key].rows
        new = group.detector
        if is_sketched and isinstance(new, Mergeable):
            new = new.update_sketch(sketch) if before else new.fit_sketch(sketch, batch.items[rows], draft.options)
        new = new.knowing_levels(list(census.level_counts(draft.schema, sample.levels, key)))
        cadence = group.cadence
        if cadence is not None:
            cadence = silence.of_spans(before.cadence if before else None, cadence, sample.spans[key])
        groups[key] = group.replace(detector=new, count=group.count + sample.counts[key] - len(rows), cadence=cadence)
    return _taught(draft.replace(groups=tuple(groups.values())), batch, source.chunks())


def _groups_in_first_chunk(schema: Schema, source: Source) -> int:
    if not schema.by or (first := next(source.chunks(), None)) is None:
        return 1
    return len(groups_of(schema.matched(first), schema.by, schema.exact_groups))


def _taught(baselines: Baselines, normal: Batch, tables: Iterable[Table]) -> Baselines:
    """With what the rows that a label marks can teach."""
    if baselines.schema.ordered:
        return teaching.taught(baselines, tables)
    return known_faults.taught(baselines, normal, tables)


def fit_groups(known: Baselines, batch: Batch, history: str, spread: Map = map) -> Baselines:
    """The baselines with a batch of normal data: known groups are updated, and new ones fitted."""
    known, groups, noun = known.replace(schema=known.schema.knowing(batch)), dict(known.by_key), known.schema.noun
    small = {key: each for key, each in batch.groups.items() if key not in groups and len(each.rows) < MIN_SAMPLES}
    if len(small) == len(batch.groups):
        raise _too_little(known.schema, batch)
    if small:
        log.warning(
            f"No baseline for {listing(f'{title_of(name)} ({len(rows)})' for name, rows in small.values())}: "
            f"a group needs {counted(MIN_SAMPLES, noun)}. Give it one with amiss update."
        )
    chosen = {key: each for key, each in batch.groups.items() if key not in small}
    tasks = [(name, groups.get(key), batch.items[rows]) for key, (name, rows) in chosen.items()]
    work, values = partial(_fit_group, known.replace(groups=())), batch.size
    learnt = parallel.each(work, tasks, values, "Learning") if spread is map else spread(work, tasks)
    for key, group in zip(steps(list(chosen), "Learning"), learnt, strict=True):
        groups[key] = group
        if known.schema.ordered and batch.times is not None:
            groups[key] = group.replace(cadence=silence.updated(group.cadence, batch.times.seconds[chosen[key].rows]))
    waiting = {
        known.schema.key_of(name): name for name in (*known.too_small, *(group.name for group in small.values()))
    }
    too_small = tuple(name for key, name in waiting.items() if key not in groups)
    known = known.replace(
        uniqueness=uniqueness.learnt(known.schema, batch, known.uniqueness, is_first=not known.groups)
    )
    return known.replace(groups=tuple(groups.values()), too_small=too_small, history=(*known.history, history))


def normal_part(schema: Schema, table: Table, way_out: str | None = None) -> tuple[Batch, str]:
    """The rows that may be learnt, and a phrase that says what they are. The user is told what is left out."""
    normal, label = _unmarked(schema, table)
    if not len(normal):
        problem = f"{label!r} marks every {schema.noun} of {table.name} as abnormal"
        raise AmissError(f"{problem}; to learn them all the same, remove that column")
    batch, marked = learnable(schema, normal).without_bad_cells(way_out), len(table) - len(normal)
    count, unreadable = sum(len(rows) for _, rows in batch.groups.values()), len(batch.unreadable)
    if marked:
        log.warning(f"Left out {counted(marked, schema.noun)} that {label!r} marks.")
    if unreadable:
        log.warning(f"Left out what could not be read: {batch.unreadable_places()}.")
    left_out = {
        f"{label} marks": marked,
        "came twice": len(normal) - unreadable - count,
        "could not be read": unreadable,
    }
    notes = "".join(f", without {number:,} that {why}" for why, number in left_out.items() if number)
    return batch, f"{counted(count, schema.noun)} of {table.name}{notes}"


def learnable(schema: Schema, table: Table) -> Batch:
    """A table as a batch. A stream is in time order, and a reading that overlapping exports both hold counts once."""
    batch = schema.apply(table)
    if not schema.ordered or batch.times is None:
        return batch
    batch = in_time_order(batch)
    return batch.with_rows({key: distinct_rows(batch.rows, rows) for key, (_, rows) in batch.groups.items()})


def _way_out(known: Baselines) -> str | None:
    """Of a word among numbers. Only a first fit can still give its column another role."""
    return None if known.groups else "correct it, or name the column in --ignore or --categories"


def _unmarked(schema: Schema, table: Table) -> tuple[Table, str | None]:
    """The rows that no label marks as abnormal, and the label's column."""
    table = schema.matched(table)
    if (label := labels.column_of(table.frame, schema)) is None:
        return table, None
    is_marked = labels.marked(table.frame[label], schema.normal_label)
    return table.take(np.flatnonzero(~is_marked)) if is_marked.any() else table, label


def _fit_group(settings: Baselines, task: tuple[Key, GroupModel | None, Items]) -> GroupModel:
    name, known, items = task
    detector = known.detector.update(items) if known else settings.fitted(items)
    group = known or GroupModel(name, 0, detector.method, detector)
    if not settings.schema.ordered and (known is None or known.profile is not None):
        traits = settings.schema.kind.traits(items[testing.some_of(len(items))])
        group = group.replace(profile=testing.learnt(group.profile, traits))
    return group.replace(count=group.count + len(items), method=detector.method, detector=detector)


def _sample_of(schema: Schema, way_out: str | None, chunk: Table) -> Sample | None:
    normal, _ = _unmarked(schema, chunk)
    return Sample.of(learnable(schema, normal).without_bad_cells(way_out), schema.ordered) if len(normal) else None


def _sketches_of(draft: Baselines, chunk: Table) -> Sketches | None:
    if not len(normal := _unmarked(draft.schema, chunk)[0]):
        return None
    batch = learnable(draft.schema, normal)
    keys = [key for key in batch.groups if key in draft.by_key]
    return {key: _mergeable(draft, key).sketch(batch.items[batch.groups[key].rows], draft.options) for key in keys}


def _merged(draft: Baselines, first: Sketches, second: Sketches) -> Sketches:
    shared = first.keys() & second.keys()
    return (
        first | second | {key: _mergeable(draft, key).merge(first[key], second[key], draft.options) for key in shared}
    )


def _mergeable(draft: Baselines, key: Key) -> Mergeable[Items, object]:
    detector = draft.by_key[key].detector
    assert isinstance(detector, Mergeable)
    return detector


def _too_little(schema: Schema, batch: Batch) -> AmissError:
    name, rows = max(batch.groups.values(), key=lambda group: len(group.rows), default=((), ()))
    have, needs = counted(len(rows), f"normal {schema.noun}"), f"a baseline needs at least {MIN_SAMPLES}"
    if not schema.by:
        return AmissError(f"{batch.table.name} has {have}; {needs}")
    way_out = f"For one baseline of all groups, give --categories {','.join(schema.by)}"
    return AmissError(f"{batch.table.name} has {have} in its largest group, {title_of(name)}; {needs}. {way_out}")
