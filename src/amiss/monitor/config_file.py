"""Read the monitor's TOML file. Every mistake is named by its key before anything starts."""

import os
import re
import ssl
import time
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import get_type_hints
from urllib.parse import urlsplit

import msgspec

from amiss.alerting import budget
from amiss.alerting import calls as call_graph
from amiss.core.formatting import seconds_in, suggestion
from amiss.core.storage.atomic import unreadable
from amiss.engine.baselines import Baselines
from amiss.errors import AmissError
from amiss.io.values import times
from amiss.monitor.config import (
    SQL_PIECE,
    Access,
    Change,
    Config,
    LogSection,
    Mismatch,
    PrometheusSection,
    Seconds,
    Section,
    SqlSection,
    WebSection,
    default_folder,
    moment_in,
)
from amiss.monitor.http import Service
from amiss.monitor.sources.history import TIME
from amiss.schema.calendars import PLACE, holidays_of

MIN_INTERVAL = 0.001  # seconds, which is the resolution of Prometheus's times
MAX_DURATION = 1e10  # seconds: some three centuries


def load(path: str | None) -> Config:
    """Read and validate a file, or give the defaults for None. Relative paths start from its folder."""
    if path is None:
        return Config()
    file = Path(path).expanduser()
    try:
        config = msgspec.convert(tomllib.loads(file.read_text("utf-8-sig")), Config, dec_hook=_decoded)
        _resolve_paths(config, file.resolve())
        if config.model is not None and not config.by and Path(config.model).is_file():
            config.by = list(Baselines.load(config.model).schema.by)
        _check(config)
    except OSError as error:
        raise unreadable(path, error) from error
    except msgspec.ValidationError as error:
        raise AmissError(f"{path}: {_with_toml_key(str(error))}") from None
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise AmissError(
            f"{path} must be the monitor's configuration, in TOML: {error}. For a log, give --log"
        ) from None
    except RecursionError:
        raise AmissError(f"{path} nests its brackets too deeply; remove those that are not needed") from None
    except ValueError as error:
        raise AmissError(f"{path}: {error}") from None
    return config


def of_log(path: str) -> Config:
    """The settings that follow one log, or with `-` standard input, and only print what they find."""
    file = Path(path)
    if path != "-":
        file = file.expanduser().absolute()
    state = default_folder(file.stem.strip("-") or "input", bytes(file))
    return Config(state=str(state), log=LogSection(str(file)))


def web_at(address: str, section: WebSection | None) -> WebSection:
    """The file's `[web]`, if it has one, at the address that `--web` gives."""
    host, _, port = address.rpartition(":")
    if not port.isdecimal() or not 0 < int(port) < 2**16:
        raise AmissError(f"--web takes a port, or HOST:PORT, such as 9095; not {address!r}")
    return msgspec.structs.replace(section or WebSection(), host=host.strip("[]") or "127.0.0.1", port=int(port))


def secret(key: str, variable: str | None) -> str | None:
    """Read the environment variable that the configuration's `key` names, if it names one."""
    if variable is None:
        return None
    value = os.environ.get(variable, "").strip()
    if not value or not value.isprintable():
        # What does not look like a variable's name may be the secret itself, written there by mistake.
        shown = variable if re.fullmatch("[A-Z][A-Z_0-9]*", variable) else "that it names"
        raise AmissError(f"{key}: the environment variable {shown} is not set to one line; export the secret there")
    return value


def service(key: str, url: str, access: Access) -> Service:
    """An outside service, with the credentials that its section names."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc:
        raise AmissError(f"{key}: the address must begin with http:// or https://, and hold no password")
    password = secret(f"{key}.password_env", access.password_env)
    if (access.user is None) != (password is None) or (password and access.bearer_token_env):
        raise AmissError(f"{key}: give user with password_env, or else bearer_token_env")
    try:
        if access.ca_file:
            ssl.create_default_context(cafile=access.ca_file)
    except OSError as error:
        raise AmissError(f"{key}.ca_file: {error.strerror}; name a file of PEM certificates") from None
    token = secret(f"{key}.bearer_token_env", access.bearer_token_env)
    login = password and f"{access.user}:{password}"
    secret_headers = {}
    for name, variable in access.headers_env.items():
        secret_headers[name] = secret(f"{key}.headers_env.{name}", variable) or ""
    headers = access.headers | secret_headers
    for name, text in headers.items():
        if not re.fullmatch(r"[\w-]+", name, re.ASCII) or not (text.isascii() and text.isprintable()):
            raise AmissError(f"{key}.headers.{name}: a header's name and value must be one line of plain ASCII")
    return Service(
        title=f"{key} at {parts.netloc}",
        url=url,
        timeout=access.timeout,
        token=token,
        login=login,
        ca_file=access.ca_file,
        headers=headers,
        secrets=tuple(secret_headers.values()),
    )


def _decoded(expected: type, given: object) -> Seconds | Change:
    """Convert a value of TOML to one of the two types that msgspec does not know."""
    if expected is Change:
        match = re.fullmatch(r"((?:\d*\.)?\d+(?:e[-+]?\d+)?) *(%?)", str(given))
        if not match:
            raise ValueError('expected a number in the metric\'s units, or a share such as "10%"')
        number, percent_sign = match.groups()
        if percent_sign:
            return Change(float(number) / 100, is_share=True)
        return Change(float(number), is_share=False)
    if isinstance(given, bool) or not isinstance(given, str | int | float) or not _is_duration(given):
        raise ValueError('expected a duration such as "90s", "15m" or "2h"')
    return Seconds(seconds_in(given))


def _is_duration(given: str | float) -> bool:
    seconds = seconds_in(given) if isinstance(given, str) else given  # an integer may be too large for a float
    return 0 <= seconds < MAX_DURATION


def _with_toml_key(message: str) -> str:
    """Reword a validation error of msgspec so that it names the TOML key."""
    problem, _, where = message.partition(" - at `$.")
    path = where.rstrip("`").replace("[...]", ".NAME")
    match = re.match("Object (contains unknown|missing required) field `(.*)`", problem)
    if not match:
        return f"{path}: {problem[:1].lower()}{problem[1:]}"
    complaint, name = match.groups()
    key = f"{path}.{name}" if path else name
    if complaint == "missing required":
        return f"{key} is missing"
    return f"{key} is not a key; {suggestion(name, _section_at(path).__struct_encode_fields__)}"


def _section_at(path: str) -> type[Section]:
    """The class of the table at a dotted path, which is empty for the top of the file."""
    hint = get_type_hints(Config).get(path.partition(".")[0])
    if hint is None:
        return Config
    section: type[Section] = next(option for option in hint.__args__ if issubclass(option, Section))
    return section


def _resolve_paths(config: Config, file: Path) -> None:
    """Make the paths absolute, from the folder of `file`, and give it a default state folder of its own."""
    config.state = config.state or str(default_folder(file.stem, bytes(file)))
    if isinstance(config.calendar, str) and not PLACE.fullmatch(config.calendar):
        config.calendar = str(file.parent / Path(config.calendar).expanduser())
    path_keys: list[tuple[Section | None, str]] = [
        (config, "state"),
        (config, "model"),
        (config, "calls"),
        (config.prometheus, "ca_file"),
        (config.alertmanager, "ca_file"),
        (config.webhook, "ca_file"),
        (config.jsonl, "path"),
        (config.log, "path"),
    ]
    if config.sql and not is_postgres(config.sql.url or ""):
        path_keys.append((config.sql, "url"))
    for section, key in path_keys:
        given = getattr(section, key, None)
        if given not in (None, "-"):
            try:
                path = Path(str(given).removeprefix("sqlite:///")).expanduser()
            except RuntimeError:
                raise AmissError(f"{key}: {given!r} begins with an unknown home folder; give the whole path") from None
            setattr(section, key, str(file.parent / path))


def is_postgres(url: str) -> bool:
    """Whether it is a PostgreSQL URL or `key=value` connection string, and so no path of an SQLite file."""
    return url.startswith(("postgres://", "postgresql://")) or "=" in url.partition("/")[0]


def _check(config: Config) -> None:
    """Refuse keys that are each of the right type but invalid, alone or together."""
    times.zone(config.timezone)
    _check_source(config)
    _check_alertmanager(config)
    _check_limits(config)
    _check_web(config)
    _check_context(config)
    budget.per_second(config.budget)
    call_graph.read(config.calls)
    if config.normal:
        _check_moments(config, "normal", config.normal)
    if config.since is not None:
        _check_moments(config, "since", [config.since])
    if config.prometheus is not None:
        _check_queries(config, config.prometheus)
    if config.sql is not None:
        _check_sql(config.sql)


def _check_source(config: Config) -> None:
    sources = [name for name in ("prometheus", "sql", "stdin", "log") if getattr(config, name) is not None]
    if len(sources) > 1:
        raise AmissError(f"[{'] and ['.join(sources)}] are each a source; keep one, and run a monitor for each")
    if config.is_host and config.by:
        raise AmissError("by: this machine's own metrics have no groups; name a source")
    if config.normal and config.model:
        raise AmissError("normal and model each give the baseline; keep one")
    if config.interval is not None and config.interval < MIN_INTERVAL:
        raise AmissError("interval must be at least 1ms")


def _check_alertmanager(config: Config) -> None:
    section = config.alertmanager
    if section is None:
        return
    if section.resend < MIN_INTERVAL:
        raise AmissError("alertmanager.resend must be at least 1ms")
    if section.urls is None and config.prometheus is None:
        raise AmissError("alertmanager.urls is missing, and there is no [prometheus] to ask for them")
    for name in section.labels:
        if not (name.isascii() and name.isidentifier()):
            raise AmissError(f"alertmanager.labels.{name}: use letters, digits and _")


def _check_limits(config: Config) -> None:
    for name, rule in config.metrics.items():
        if isinstance(rule.floor, float) and isinstance(rule.ceiling, float) and not rule.floor < rule.ceiling:
            raise AmissError(f"metrics.{name}: floor must lie below ceiling")


def _check_web(config: Config) -> None:
    if config.web is None or config.web.url is None:
        return
    parts = urlsplit(config.web.url)
    has_extras = parts.query or parts.fragment or "@" in parts.netloc
    if parts.scheme not in ("http", "https") or not parts.hostname or has_extras:
        raise AmissError("web.url must be a plain address, such as https://ops.example/amiss")


def _check_context(config: Config) -> None:
    if config.log and (config.context or config.calendar):
        raise AmissError("context and calendar are for metrics, not for a log")
    if config.calendar is not None:
        holidays_of(config.calendar, config.timezone)
    if config.prometheus is not None:
        for name in config.context:
            if name not in config.prometheus.queries:
                raise AmissError(f"context: {name!r} is not a query; {suggestion(name, config.prometheus.queries)}")


def _check_moments(config: Config, key: str, moments: Sequence[object]) -> None:
    """Refuse the times of `normal` or `since` if they cannot be read, or are out of order."""
    if not config.has_history:
        raise AmissError(f"{key} needs a source with history: [prometheus] or [sql]")
    now = time.time()
    try:
        seconds = [moment_in(moment, config.timezone, now) for moment in moments]
    except AmissError as error:
        raise AmissError(f"{key}: {error}") from None
    if seconds != sorted(set(seconds)):
        raise AmissError("normal must be [start, end], in that order")


def _check_queries(config: Config, section: PrometheusSection) -> None:
    if {TIME, *config.by} & section.queries.keys():
        raise AmissError(f"prometheus.queries: no query may be named {TIME}, or like a label")
    # A table may also name one of the columns into which a query splits, such as `latency{route="/pay"}`.
    columns = [name for name in config.metrics if name.partition("{")[0] in section.queries]
    check_metrics(config, [*section.queries, *columns])


def _check_sql(section: SqlSection) -> None:
    if (section.url is None) == (section.url_env is None):
        raise AmissError("sql: give url, or else url_env")
    if re.search(r"://[^/:]*:[^/]*@|password\s*=", section.url or ""):
        raise AmissError("sql.url holds a password; name it in password_env")
    parameters = {piece[1] for piece in SQL_PIECE.finditer(section.query)}
    if not parameters >= {"start", "end"}:
        raise AmissError("sql.query must use both :start and :end")
    times.zone(section.stored_timezone or "UTC")


def check_metrics(config: Config, known: list[str]) -> None:
    """Refuse a `[metrics.NAME]` table for a metric that is not among those `known`."""
    for name in config.metrics.keys() - known:
        raise Mismatch(f"metrics.{name} is not one of the metrics; {suggestion(name, known)}")
