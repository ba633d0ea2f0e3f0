"""Buckets, zones and forms of time, and queries that write, on real SQLite, PostgreSQL and QuestDB."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import psycopg
import pytest
import servers
from monitoring import BOTH, METRICS, PAST, assert_as_check, watch_once

from amiss.monitor import config_file, running
from amiss.monitor.sources.history import TIME

START = pd.Timestamp("2026-03-28 20:00", tz="UTC")  # Europe's clocks go forward five hours later
RAW = pd.DataFrame({"ts": START + pd.to_timedelta(np.arange(0, 10 * 3600, 10), "s"), "v": 1.0})
pytestmark = pytest.mark.xdist_group("databases")
RANGE = "ts >= :start and ts < :end"


def source(tmp_path, url, query, more="", section=""):
    (tmp_path / "watch.toml").write_text(f'{more}\n[sql]\nurl = "{url}"\nquery = """{query}"""\n{section}')
    return running.source_of(config_file.load(str(tmp_path / "watch.toml")))


def followed(source):
    """The rows as a monitor reads them, a minute at a time."""
    cursor, frames = START.timestamp() + 4 * 3600, []
    source.survey(cursor - 4 * 3600, cursor)
    for now in cursor + 37 + 60 * np.arange(1, 91):
        frames.append(source.read(cursor, cursor := max(cursor, source.settled(now))).frame)
    return pd.concat(frames)


def assert_whole(frame, seconds):
    assert list(frame[TIME]) == list(
        pd.date_range(START + pd.Timedelta("4h"), periods=5400 // seconds, freq=f"{seconds}s")
    )
    assert set(frame["n"]) == {seconds // 10}


@pytest.fixture(scope="module")
def postgres():
    with servers.postgres() as url, psycopg.connect(url, autocommit=True) as connection:
        connection.execute("create table raw (ts timestamptz, v float)")
        with connection.cursor().copy("copy raw from stdin (format csv)") as copy:
            copy.write(RAW.to_csv(index=False, header=False))
        connection.execute("create view in_utc as select ts at time zone 'UTC' as ts, v from raw")
        connection.execute("create view in_paris as select ts at time zone 'Europe/Paris' as ts, v from raw")
        connection.execute("alter database postgres set datestyle = 'German'")
        yield url


@pytest.fixture(scope="module")
def questdb(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, servers.questdb(tmp_path_factory.mktemp("questdb")) as url:
        patch.setenv("PGPASSWORD", "quest")
        with psycopg.connect(url, autocommit=True, prepare_threshold=None) as connection:
            for table, frame, columns in (
                ("raw", RAW, "ts timestamp, v double"),
                ("metrics", BOTH, f"timestamp timestamp, service symbol, {' double, '.join(METRICS)} double"),
            ):
                connection.execute(
                    f"create table {table} ({columns}) timestamp({frame.columns[0]}) partition by day bypass wal"
                )
                rows = [(f"{stamp:%Y-%m-%dT%H:%M:%S}", *rest) for stamp, *rest in frame.itertuples(index=False)]
                for first in range(0, len(rows), 500):
                    connection.execute(f"insert into {table} values {', '.join(map(repr, rows[first : first + 500]))}")
        yield url


@pytest.mark.parametrize("seconds", [60, 300])
@pytest.mark.parametrize("anchor", [":start::timestamptz", "'2000-01-01Z'"])
@pytest.mark.parametrize("condition", [RANGE, "ts > :start and ts <= :end"])
def test_buckets_are_whole_and_in_their_places(postgres, tmp_path, seconds, anchor, condition):
    query = f"select date_bin('{seconds}s', ts, {anchor}) as time, count(*) as n from raw where {condition} group by 1"
    assert_whole(followed(source(tmp_path, postgres, query)), seconds)


@pytest.mark.parametrize(
    ("table", "section"), [("raw", ""), ("in_utc", ""), ("in_paris", 'stored_timezone = "Europe/Paris"')]
)
def test_a_zone_for_the_time_of_day_does_not_move_the_rows(postgres, tmp_path, table, section):
    query = f"select ts, v as n from {table} where {RANGE}"
    assert_whole(followed(source(tmp_path, postgres, query, 'timezone = "Europe/Paris"', section)), 10)


@pytest.mark.parametrize("stored", ["UTC", "America/New_York"])
def test_the_newest_row_tells_the_zone_of_a_live_table(postgres, tmp_path, stored):
    rows = (
        f"select t at time zone '{stored}' as ts, 1 as n from generate_series(now() - interval '2 days', now(), '1m') t"
    )
    reader = source(tmp_path, postgres, f"select * from ({rows}) r where {RANGE}", 'timezone = "America/New_York"')
    now = pd.Timestamp.now("UTC").timestamp()
    reader.survey(now - 86400, now)
    assert reader.remembered == {"stored_timezone": stored}
    assert len(reader.read(now - 630, now - 30).frame) == 10


def test_a_row_that_fails_costs_its_minute_alone(postgres, tmp_path):
    query = f"select ts, 1 / extract(epoch from ts - '2026-03-29 00:30Z') as n from raw where {RANGE}"
    frame, problems = source(tmp_path, postgres, query).read(START.timestamp(), START.timestamp() + 36000)
    assert len(frame) == len(RAW) - 12  # and the next, which is read with the minute before it
    assert "division by zero" in problems["sql.query"]


@pytest.mark.parametrize(
    ("server", "query"),
    [
        ("postgres", f"delete from raw where {RANGE} returning *"),
        ("postgres", f"with gone as (delete from raw where {RANGE} returning *) select * from gone"),
        ("questdb", f"update raw set v = 0 where {RANGE}"),
    ],
)
def test_a_query_cannot_write(request, tmp_path, capsys, server, query):
    url = request.getfixturevalue(server)
    assert watch_once(tmp_path, f'state = "s"\nsince = 2026-03-29\n[sql]\nurl = "{url}"\nquery = "{query}"') == 2
    assert "the database says" in capsys.readouterr().err
    with psycopg.connect(url, autocommit=True) as connection:
        assert connection.execute("select sum(v) from raw").fetchone()[0] == len(RAW)


def test_questdb_gives_the_incidents_that_check_does(questdb, tmp_path):
    query = f"select timestamp, service, {', '.join(f'avg({name}) {name}' for name in METRICS)} from metrics"
    query += " where timestamp >= :start and timestamp < :end sample by 5m;"
    assert watch_once(tmp_path, f'{PAST}[sql]\nurl = "{questdb}"\nquery = "{query}"') == 0
    assert_as_check(tmp_path)


@pytest.mark.parametrize("sampling", [f"where {RANGE} sample by 5m", "sample by 5m from :start to :end"])
def test_questdb_is_read_in_utc_and_in_whole_buckets(questdb, tmp_path, sampling):
    query = f"select ts, count() n from raw {sampling} -- a comment"
    assert_whole(followed(source(tmp_path, questdb, query, 'timezone = "Europe/Paris"')), 300)


def test_a_wrong_query_is_not_retried_on_questdb(questdb, tmp_path, command):
    (tmp_path / "watch.toml").write_text(
        f'state = "s"\n[sql]\nurl = "{questdb}"\nquery = "select nope from raw where {RANGE}"'
    )
    assert "Invalid column: nope" in command("watch", "watch.toml", status=2, timeout=60).stderr


@pytest.mark.parametrize(
    ("stored", "selected", "seconds"),
    [
        ("unixepoch(ts)", "datetime(ts, 'unixepoch')", 10),
        ("unixepoch(ts) * 1000", "ts / 1000", 10),
        ("unixepoch(ts)", "ts / 300 * 300", 300),
        ("datetime(ts)", "unixepoch(ts)", 10),
        ("datetime(ts)", "strftime('%Y-%m-%dT%H:%M:00Z', ts)", 60),
        ("strftime('%Y-%m-%dT%H:%M:%SZ', ts)", "datetime(ts)", 10),
        ("julianday(ts)", "datetime(ts + 1e-6)", 10),
    ],
)
def test_sqlite_may_select_a_time_in_another_form_than_it_filters(tmp_path, stored, selected, seconds):
    with closing(sqlite3.connect(tmp_path / "a.db")) as connection:
        RAW.to_sql("given", connection, index=False)
        connection.execute(f"create table raw as select {stored} as ts from given")
    query = f"select {selected} as time, count(*) as n from raw where {RANGE} group by 1"
    assert_whole(followed(source(tmp_path, "a.db", query)), seconds)


def test_only_the_columns_that_an_edit_changes_are_learnt_again(tmp_path, replay, caplog):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        BOTH.to_sql("metrics", connection, index=False)
    file = 'by = ["service"]\ninterval = "5m"\n[sql]\nurl = "shop.db"\nquery = "select timestamp, service, '
    file += 'cpu_percent, {} latency_ms from metrics where timestamp >= :start and timestamp < :end"'
    with replay(file.format("latency_ms")) as monitor:
        monitor.until(pd.Timestamp("2026-03-08"))
    with caplog.at_level("INFO", "amiss"), replay(file.format("latency_ms / 1000")) as monitor:
        monitor.until(pd.Timestamp("2026-03-08 01:00")).until(pd.Timestamp("2026-03-08 06:00"))
    assert "Dropped what was learnt of latency_ms." in caplog.text
    assert not servers.notices(tmp_path)
