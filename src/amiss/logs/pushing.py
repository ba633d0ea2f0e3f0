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
MAX_PLANS = 1000
TRACEBACK = "Traceback ("


class LineReader:
    """An event with no time takes that of the one before. A line that continues one is judged with its first line."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._message = schema.columns[0].name
        self._layers = schema.layers or Layers()
        self._of_records = Layers((), Form("JSON", self._message, schema.time))
        self._zone = None if schema.timezone == "UTC" else times.zone(schema.timezone)
        self._last = Moment()
        self._begun: peeling.Peeled | None = None  # the last event, with the first line that continued it
        self._plans: dict[tuple[str, ...], tuple[fields.Roles, list[str]]] = {}

    def __call__(self, item: object) -> tuple[Events, dict[str, object]] | None:
        """The event, and what its verdict carries; or None if it takes a table."""
        found = self._peeled(item)
        if found is None or len(found.messages) != 1 or not set(self._schema.by) <= found.fields.keys():
            return None
        found = self._with_start(found)
        carried: dict[str, object] = {}
        seconds = clock = np.nan
        if self._schema.time is not None:
            if (when := self._when(found.last)) is None:
                return None
            carried[self._schema.time], seconds, clock = when
            self._last = found.last
        roles, named = self._plan(tuple(found.fields))
        carried |= {name: found.fields[name][0] for name in named}
        own = {name: [cells.spelling(values[0])] for name, values in found.fields.items()}
        moment = np.array([seconds]), np.array([clock])
        events = fields.events_of(found.messages, own, roles, *moment, self._schema)
        events.is_counted = found.continues
        return events, carried

    def _with_start(self, found: peeling.Peeled) -> peeling.Peeled:
        """The event that a line begins or continues, with as many of its lines as bear on the verdict."""
        if not found.continues or self._begun is None:
            self._begun = found._replace(continues=False)
            return self._begun
        line = found.messages[0]
        if line.startswith(TRACEBACK):  # its exception is still to come
            line = f" {line}"
        message = f"{self._begun.messages[0]}\n{line}"
        longer = self._begun._replace(messages=[message], last=found.last, continues=True)
        if "\n" not in self._begun.messages[0] and not line[0].isspace():
            self._begun = longer
        return longer

    def _peeled(self, item: Any) -> peeling.Peeled | None:
        if isinstance(item, dict) and self._message in item and all(isinstance(key, str) for key in item):
            return peeling.of_records(Lines([""], [0]), [frames.flat_record(item)], self._of_records, self._last, False)
        if not isinstance(item, str):
            return None
        layers = self._layers
        if layers.form is None or layers.envelopes is None or (item[:1] == "{" and not self._expects_json):
            options = ReadOptions(content="log", layers=layers, columns=(self._message, self._schema.time or ""))
            layers = layers_of([item], options) or layers
            if self._layers.form is None and layers.form and layers.form.is_marked:
                self._layers = layers
        text = item if item.isascii() else item.encode(errors="replace").decode()
        found = peeling.peeled(text.split("\n"), layers, self._last)
        return found if len(found.messages) == 1 else peeling.peeled([text], layers, self._last, joins=False)

    @property
    def _expects_json(self) -> bool:
        return bool(self._layers.envelopes) or (self._layers.form is not None and self._layers.form.record == "JSON")

    def _when(self, moment: Moment) -> tuple[pd.Timestamp, float, float] | None:
        """As it is shown, in seconds, and by the local clock. None without one, or where daylight saving hides it."""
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
        return (shown, local.timestamp(), written) if local.utcoffset() == local.replace(fold=1).utcoffset() else None

    def _plan(self, names: tuple[str, ...]) -> tuple[fields.Roles, list[str]]:
        """The roles of a record's fields, and those that its verdict carries."""
        if names not in self._plans:
            schema = self._schema
            if len(self._plans) > MAX_PLANS:
                self._plans.clear()
            carried = [name for name in names if name in (*schema.by, *schema.ids) or schema.is_new_id(name)]
            self._plans[names] = fields.roles_of(names, schema), carried
        return self._plans[names]
