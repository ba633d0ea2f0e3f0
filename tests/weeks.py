"""A monitor of an SQLite file, for which weeks pass in moments: `delay` holds its clock back."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import servers

from amiss.cli import main

DAY = 288  # rows


class Weeks:
    """Days are counted from the start of judging, and each service has `latency` and `queue`."""

    def __init__(self, folder, days, services=("cart",), learnt=14):
        self.folder, self.days, self.learnt = folder, days, learnt
        self.file = folder / "watch.toml"
        self.settings = ""
        self.columns = "*"
        self.rng = np.random.default_rng(0)
        count = (learnt + days) * DAY
        self.stamps = pd.date_range(end=pd.Timestamp.now("UTC").floor("D"), periods=count + 1, freq="5min")[:-1]
        self.frames = {
            name: pd.DataFrame({
                "timestamp": self.stamps.tz_localize(None),
                "service": name,
                "latency": self.rng.normal(100, 3, count),
                "queue": self.rng.normal(50, 2, count),
            })
            for name in services
        }  # fmt: skip

    def row(self, day):
        return round((self.learnt + day) * DAY)

    def time(self, day):
        return (self.stamps[0] + self.row(day) * pd.Timedelta("5min")).strftime("%Y-%m-%dT%H:%M:%SZ")

    def plant(self, column, day, rows, change, service=None):
        frame = self.frames[service or next(iter(self.frames))]
        frame.loc[self.row(day) : self.row(day) + rows - 1, column] += change

    def write(self, day):
        if not (self.folder / "rows.db").exists():
            with closing(sqlite3.connect(self.folder / "rows.db")) as database:
                pd.concat(self.frames.values()).to_sql("rows", database, index=False)
        delay = (pd.Timestamp.now("UTC") - pd.Timestamp(self.time(day))).total_seconds() + 60
        self.file.write_text(
            f'by = ["service"]\nstate = "state"\ninterval = "5m"\nbudget = "1/year"\nsince = {self.time(0)}\n'
            f'jsonl.path = "notices.jsonl"\n{self.settings}\n[sql]\nurl = "rows.db"\ndelay = "{delay:.0f}s"\n'
            f'query = "select {self.columns} from rows where timestamp between :start and :end"\n'
        )

    def until(self, day):
        """Watch on, and return the day and the cause of each new page."""
        before = len(self.notices("opened"))
        self.write(day)
        assert self.do("watch", "--once") == 0
        return [(self.day_of(each["start"]), each["cause"]) for each in self.notices("opened")[before:]]

    def day_of(self, time):
        return round((pd.Timestamp(time) - pd.Timestamp(self.time(0))) / pd.Timedelta(days=1), 1)

    def do(self, command, *arguments):
        return main([command, str(self.file), *map(str, arguments)])

    def answer(self, verb, *arguments):
        """To the last page."""
        assert self.do(verb, "--incident", self.notices("opened")[-1]["incident"], *arguments) == 0

    def notices(self, *events):
        return [each for each in servers.notices(self.folder) if not events or each["event"] in events]
