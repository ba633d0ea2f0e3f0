"""Make an event of one pushed line or record, without a table."""

from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd

from amiss.io import frames
from amiss.io.logs import events as peeling
from amiss.io.logs import timeline
from amiss.io.logs.layers import layers_of
from amiss.io.logs.lines import Lines
from amiss.io.logs.stamps import NO_OFFSET
from amiss.io.logs.timeline import Moment
from amiss.io.options import Form, Layers, ReadOptions
from amiss.io.values import cells, times
from amiss.logs import fields
from amiss.logs.events import Events
from amiss.schema.schema import Schema

EPOCH = datetime(1970, 1, 1)
MAX_PLANS = 1000  # sets of field names whose roles are cached. A log that uses ids as keys has no end of them.
TRACEBACK = "Traceback ("


class LineReader:
    """Reads the pushed items of one stream.

    An event with no time takes that of the one before. A line that continues an event is judged with its first line.
    """

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._message = schema.columns[0].name
        self._layers = schema.layers or Layers()
        self._record_layers = Layers((), Form("JSON", self._message, schema.time))
        self._zone = None if schema.timezone == "UTC" else times.zone(schema.timezone)
        self._last_moment = Moment()
        self._open_event: peeling.Peeled | None = None  # the last event, with the first line that continued it
        self._plans: dict[tuple[str, ...], tuple[fields.Roles, list[str]]] = {}

    def __call__(self, item: object) -> tuple[Events, dict[str, object]] | None:
        """The item as an event, with the cells that its verdict carries; or None if it must go through a table."""
        peeled = self._peel(item)
        if peeled is None or len(peeled.messages) != 1 or not set(self._schema.by) <= peeled.fields.keys():
            return None
        peeled = self._join_to_open_event(peeled)

        carried: dict[str, object] = {}
        seconds = clock = np.nan
        if self._schema.time is not None:
            when = self._times_of(peeled.last)
            if when is None:
                return None
            carried[self._schema.time], seconds, clock = when
            self._last_moment = peeled.last

        roles, carried_names = self._plan(tuple(peeled.fields))
        carried |= {name: peeled.fields[name][0] for name in carried_names}
        texts = {name: [cells.spelling(values[0])] for name, values in peeled.fields.items()}
        events = fields.events_of(peeled.messages, texts, roles, np.array([seconds]), np.array([clock]), self._schema)
        events.is_counted = peeled.continues
        return events, carried

    def _join_to_open_event(self, peeled: peeling.Peeled) -> peeling.Peeled:
        """The event that a line begins or continues, with as many of its lines as bear on the verdict."""
        if not peeled.continues or self._open_event is None:
            self._open_event = peeled._replace(continues=False)
            return self._open_event
        start = self._open_event.messages[0]
        line = peeled.messages[0]
        if line.startswith(TRACEBACK):  # its exception is still to come, so it is passed over as a frame is
            line = f" {line}"
        longer = self._open_event._replace(messages=[f"{start}\n{line}"], last=peeled.last, continues=True)
        if "\n" not in start and not line[0].isspace():
            self._open_event = longer
        return longer

    def _peel(self, item: Any) -> peeling.Peeled | None:
        """Take a record or a line apart into its time, message and fields. Any other item gives None."""
        if isinstance(item, dict) and self._message in item and all(isinstance(key, str) for key in item):
            record = frames.flat_record(item)
            return peeling.of_records(Lines([""], [0]), [record], self._record_layers, self._last_moment, False)
        if not isinstance(item, str):
            return None
        layers = self._layers_of(item)
        text = item if item.isascii() else item.encode(errors="replace").decode()
        peeled = peeling.peeled(text.split("\n"), layers, self._last_moment)
        if len(peeled.messages) == 1:
            return peeled
        return peeling.peeled([text], layers, self._last_moment, joins=False)  # one push is one event

    def _layers_of(self, line: str) -> Layers:
        """The layers that `fit` found. Where it found none, or the line is unexpected JSON, the line's own."""
        layers = self._layers
        is_decided = layers.form is not None and layers.envelopes is not None
        if is_decided and (line[:1] != "{" or self._expects_json):
            return layers
        options = ReadOptions(content="log", layers=layers, columns=(self._message, self._schema.time or ""))
        layers = layers_of([line], options) or layers
        if self._layers.form is None and layers.form and layers.form.is_marked:
            self._layers = layers
        return layers

    @property
    def _expects_json(self) -> bool:
        return bool(self._layers.envelopes) or (self._layers.form is not None and self._layers.form.record == "JSON")

    def _times_of(self, moment: Moment) -> tuple[pd.Timestamp, float, float] | None:
        """A moment as it is shown, in seconds since 1970, and in seconds by the local clock.

        It is None for an unknown moment, and for a local one that daylight saving skips or repeats.
        """
        if moment.micros == timeline.UNKNOWN:
            return None
        shown = pd.Timestamp(np.datetime64(moment.micros, "us"), tz=None if moment.offset == NO_OFFSET else "UTC")
        written = moment.micros / 1e6
        if self._zone is None:
            return shown, written, written
        if moment.offset != NO_OFFSET:
            offset = datetime.fromtimestamp(written, self._zone).utcoffset() or timedelta()
            return shown, written, written + offset.total_seconds()
        local = (EPOCH + timedelta(microseconds=moment.micros)).replace(tzinfo=self._zone)
        if local.utcoffset() != local.replace(fold=1).utcoffset():
            return None
        return shown, local.timestamp(), written

    def _plan(self, names: tuple[str, ...]) -> tuple[fields.Roles, list[str]]:
        """The roles of a record's fields, and those that its verdict carries."""
        if names not in self._plans:
            schema = self._schema
            if len(self._plans) > MAX_PLANS:
                self._plans.clear()
            carried = [name for name in names if name in (*schema.by, *schema.ids) or schema.is_new_id(name)]
            self._plans[names] = fields.roles_of(names, schema), carried
        return self._plans[names]
