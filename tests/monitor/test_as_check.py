"""Each source gives exactly the incidents that `check` lists."""

import json
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pandas as pd
import parts
import psycopg
import pytest
import servers
from monitoring import BOTH, COMMON, METRICS, NORMAL, PAST, QUERIES, TODAY, assert_as_check, watch_once

import amiss
from amiss.cli import main


def test_standard_input_in_two_runs_that_overlap(tmp_path, command):
    (tmp_path / "watch.toml").write_text(COMMON + 'learn = "7d"\n[stdin]')
    lines = BOTH.to_json(orient="records", lines=True, date_format="iso").splitlines(keepends=True)
    first = command(
        "watch", "watch.toml", input="".join([*lines[:3000], "not json\n", '{"service": "a", "timestamp": "x"}\n'])
    )
    assert "Learning cart, checkout, search for 7 days" in first.stderr
    assert "line 3001" in first.stderr
    assert "line 3002" in first.stderr
    command("watch", "watch.toml", input="".join(lines[2900:6570]))
    assert "AMISS: incident" in command("watch", "watch.toml", input="".join(lines[6500:])).stdout
    assert_as_check(tmp_path)


@pytest.mark.parametrize(
    "written",
    [
        lambda stamps: stamps.astype(str),
        lambda stamps: stamps.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo").map(pd.Timestamp.isoformat),
        lambda stamps: stamps.map(lambda stamp: stamp.value // 10**6),
    ],
)
def test_sqlite_however_it_stores_times(tmp_path, written):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        BOTH.assign(timestamp=written(BOTH["timestamp"])).to_sql("metrics", connection, index=False)
    settings = PAST + '[sql]\nurl = "shop.db"\nquery = "select * from metrics where timestamp between :start and :end"'
    assert watch_once(tmp_path, settings) == watch_once(tmp_path, settings) == 0
    assert_as_check(tmp_path)


def test_postgresql(tmp_path, capsys):
    query = "select *, ':end' as note from metrics where service like '%' and "
    query += "timestamp >= :start and timestamp < :end::timestamptz"
    with servers.postgres() as url:
        with psycopg.connect(url) as connection:
            connection.execute(
                f"create table metrics (timestamp timestamptz, service text, {' numeric, '.join(METRICS)} numeric)"
            )
            with connection.cursor().copy("copy metrics from stdin (format csv)") as copy:
                copy.write(
                    BOTH.assign(timestamp=BOTH["timestamp"].dt.tz_localize("UTC")).to_csv(index=False, header=False)
                )
        assert watch_once(tmp_path, f'ignore = ["note"]\n{PAST}[sql]\nurl = "{url}"\nquery = "{query}"') == 0
        assert_as_check(tmp_path)
        slow = "select pg_sleep(60), :start::text, :end::text"
        other = PAST.replace('"state"', '"other"')
        assert watch_once(tmp_path, f'{other}[sql]\nurl = "{url}"\ntimeout = 0.3\nquery = "{slow}"') == 2
    assert "the database says" in capsys.readouterr().err


def test_prometheus_with_its_own_authority_and_a_password(tmp_path, monkeypatch, capsys):
    parts.need("openssl", shutil.which("openssl"))
    certificate = "req -x509 -newkey rsa:2048 -nodes -keyout key -out ca"
    certificate += " -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *certificate.split()], cwd=tmp_path, check=True, capture_output=True)
    users = {"ops": "$2b$04$U7pVfNGlHJBsOWkr3xH0Q..LKvjSzChUpFOJd.lzcO0RYxJmMQanC"}  # bcrypt of swordfish
    (tmp_path / "web.yml").write_text(
        json.dumps({"tls_server_config": {"cert_file": "ca", "key_file": "key"}, "basic_auth_users": users})
    )
    servers.backfill(tmp_path, BOTH)
    with servers.prometheus(tmp_path, port := servers.free_port(), more=[f"--web.config.file={tmp_path}/web.yml"]):
        access = 'ca_file = "ca"\nuser = "ops"\npassword_env = "WORD"'
        settings = f'{PAST}[prometheus]\nurl = "https://127.0.0.1:{port}"\n{access}\n{QUERIES}'
        monkeypatch.setenv("WORD", "wrongfish")
        assert watch_once(tmp_path, settings) == 2
        monkeypatch.setenv("WORD", "swordfish")
        assert watch_once(tmp_path, settings.replace('ca_file = "ca"', "")) == 2
        assert watch_once(tmp_path, settings.replace("(errors[", "((errors[")) == 2
        assert watch_once(tmp_path, settings) == 0
        assert_as_check(tmp_path)

        config, model, result = (str(tmp_path / name) for name in ("watch.toml", "tried.amiss", "tried.csv"))
        assert main(["fit", config, "--from", "2026-03-02", "--to", "2026-03-09", "-o", model]) == 0
        assert main(["check", model, config, "--from", "2026-03-09", "--to", "2026-03-10", "-o", result]) == 0
    assert pd.read_csv(result)["alarm"].sum() == amiss.fit(NORMAL, by="service").check(TODAY)["alarm"].sum()
    said = "".join(capsys.readouterr())
    assert all(cause in said for cause in ("answered 401", "CERTIFICATE_VERIFY_FAILED", "prometheus.queries.errors"))
    assert "fish" not in said
    assert not any(b"fish" in path.read_bytes() for path in (tmp_path / "state").glob("*.*"))
