"""The monitor's TOML file. Every mistake is named by its key before anything starts."""

import hashlib
import os
import re
import ssl
import tomllib
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, get_type_hints
from urllib.parse import urlsplit

import msgspec
import pandas as pd
from msgspec import Meta, Struct

from amiss._utils.formatting import seconds_in, suggestion
from amiss.engine.baselines import Baselines
from amiss.errors import AmissError
from amiss.io.values import times
from amiss.monitor.http import Service
from amiss.monitor.sources import sql
from amiss.monitor.sources.history import TIME
from amiss.storage.atomic import unreadable


class Mismatch(AmissError):
    """The rows do not suit the configuration. A retry cannot help, so the monitor stops."""


class Seconds(float):
    """A duration, written like "15m"."""


class Section(Struct, forbid_unknown_fields=True, kw_only=True):
    """A table of the TOML file."""


class Access(Section, kw_only=True):
    """The keys for reaching an HTTP server. A key that ends in `_env` names an environment variable."""

    bearer_token_env: str | None = None
    user: str | None = None
    password_env: str | None = None
    ca_file: str | None = None
    timeout: Seconds = Seconds(20)


class PrometheusSection(Access, kw_only=True):
    url: str
    queries: Annotated[dict[str, str], Meta(min_length=1)]
    delay: Seconds = Seconds(30)


class SqlSection(Section, kw_only=True):
    query: str
    url: str | None = None  # a PostgreSQL address, or the path of an SQLite file
    url_env: str | None = None
    password_env: str | None = None
    delay: Seconds = Seconds(30)
    timeout: Seconds = Seconds(20)


class AlertmanagerSection(Access, kw_only=True):
    urls: Annotated[list[str], Meta(min_length=1)]
    labels: dict[str, str] = {}
    resend: Seconds = Seconds(60)


class WebhookSection(Section, kw_only=True):
    url_env: str
    timeout: Seconds = Seconds(20)


class JsonlSection(Section):
    path: str


class ExporterSection(Section, kw_only=True):
    port: Annotated[int, Meta(ge=1, le=65535)]
    host: str = "127.0.0.1"


class Matters(Section):
    """Which changes of a metric may page: a `[metrics.NAME]` table."""

    direction: Literal["up", "down", "both"] = "both"
    least_change: Annotated[float, Meta(ge=0)] = 0.0


class Config(Section, kw_only=True):
    """The whole file. `docs/watch.md` describes each key."""

    state: str | None = None
    rate: Annotated[float, Meta(gt=0, lt=1)] = 0.01
    budget: str = "1/month"
    by: list[str] = []
    time: str | None = None
    timezone: str = "UTC"
    ignore: list[str] = []
    interval: Seconds | None = None
    learn: Seconds | None = None
    history: Seconds = Seconds(14 * 86400)
    normal: tuple[Any, Any] | None = None  # times, as `moment_in` takes them; msgspec has no union of str and date
    since: Any = None
    model: str | None = None
    silent_after: Seconds | None = None
    forget_after: Seconds = Seconds(7 * 86400)
    metrics: dict[str, Matters] = {}
    prometheus: PrometheusSection | None = None
    sql: SqlSection | None = None
    stdin: Section | None = None
    alertmanager: AlertmanagerSection | None = None
    webhook: WebhookSection | None = None
    jsonl: JsonlSection | None = None
    exporter: ExporterSection | None = None

    @property
    def is_host(self) -> bool:
        """Whether no source is named, so that this machine is watched."""
        return self.prometheus is None and self.sql is None and self.stdin is None

    @property
    def step(self) -> float:
        """Seconds between reads of the source."""
        return self.interval or (5.0 if self.is_host else 60.0)

    @property
    def learning_time(self) -> float:
        """Seconds of rows that a new group needs before it is fitted."""
        return self.learn or (900.0 if self.is_host else 86400.0)

    @property
    def silence(self) -> float:
        """Seconds without rows after which a group counts as silent."""
        return self.silent_after or max(300.0, 5 * self.step)

    @property
    def folder(self) -> Path:
        return Path(self.state or default_folder("this-machine"))


def default_folder(name: str) -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "amiss" / name


def load(path: str | None) -> Config:
    """Read and validate a file, or give the defaults for None. Relative paths start from its folder."""
    if path is None:
        return Config()
    file = Path(path).expanduser()
    try:
        config = msgspec.convert(tomllib.loads(file.read_text("utf-8-sig")), Config, dec_hook=_duration)
        _resolve_paths(config, file.resolve())
        if config.model is not None and not config.by and Path(config.model).is_file():
            config.by = list(Baselines.load(config.model).schema.by)
        _check(config)
    except OSError as error:
        raise unreadable(path, error) from error
    except msgspec.ValidationError as error:
        raise AmissError(f"{path}: {_with_toml_key(str(error))}") from None
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise AmissError(f"{path} must be the monitor's configuration, in TOML: {error}") from None
    except ValueError as error:
        raise AmissError(f"{path}: {error}") from None
    return config


def moment_in(given: object, timezone: str, now: float) -> float:
    """A time in seconds since 1970: `now`, a duration ago, or a date and time."""
    if given == "now":
        return now
    if isinstance(given, str) and re.fullmatch(r"(\d+\.?\d* *[a-z]+ *)+", given):
        return now - seconds_in(given)
    try:
        stamp = pd.Timestamp(given if isinstance(given, date) else datetime.fromisoformat(str(given)))
    except ValueError:
        raise AmissError(
            f"cannot read the time {given!r}; write it like 2026-03-02T14:30:00Z, or 2h for so long ago"
        ) from None
    if stamp.tz is None:
        stamp = stamp.tz_localize(times.zone(timezone), ambiguous=True, nonexistent="shift_forward")
    return float(stamp.timestamp())


def secret(key: str, variable: str | None) -> str | None:
    """Read the environment variable that the configuration's `key` names, if it names one."""
    if variable is None:
        return None
    if not (value := os.environ.get(variable, "").strip()) or not value.isprintable():
        shown = variable if re.fullmatch("[A-Z][A-Z_0-9]*", variable) else "that it names"
        raise AmissError(f"{key}: the environment variable {shown} is not set to one line; export the secret there")
    return value


def service(key: str, url: str, access: Access) -> Service:
    """An outside service, with the credentials that its section names."""
    if (parts := urlsplit(url)).scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc:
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
    return Service(f"{key} at {parts.netloc}", url, access.timeout, token, login, access.ca_file)


def _duration(_: type, given: object) -> Seconds:
    if isinstance(given, bool) or not isinstance(given, str | int | float) or not 0 <= seconds_in(given) < 1e10:
        raise ValueError('expected a duration such as "90s", "15m" or "2h"')
    return Seconds(seconds_in(given))


def _with_toml_key(message: str) -> str:
    """Reword a validation error of msgspec so that it names the TOML key."""
    problem, _, where = message.partition(" - at `$.")
    path = where.rstrip("`").replace("[...]", ".NAME")
    if found := re.match("Object (contains unknown|missing required) field `(.*)`", problem):
        hint = get_type_hints(Config).get(path.partition(".")[0])
        section = Config if hint is None else next(each for each in hint.__args__ if issubclass(each, Section))
        key = f"{path}.{found[2]}" if path else found[2]
        if "unknown" in found[1]:
            return f"{key} is not a key; {suggestion(found[2], section.__struct_fields__)}"
        return f"{key} is missing"
    return f"{path}: {problem[:1].lower()}{problem[1:]}"


def _resolve_paths(config: Config, file: Path) -> None:
    """Make the paths absolute, from the folder of `file`, and give it a default state folder of its own."""
    config.state = config.state or str(default_folder(f"{file.stem}-{hashlib.sha256(bytes(file)).hexdigest()[:8]}"))
    sqlite = config.sql if config.sql and not is_postgres(config.sql.url or "") else None
    paths = [(config, "state"), (config, "model"), (config.prometheus, "ca_file"), (config.alertmanager, "ca_file")]
    for section, key in [*paths, (config.jsonl, "path"), (sqlite, "url")]:
        if (given := getattr(section, key, None)) not in (None, "-"):
            setattr(section, key, str(file.parent / Path(str(given).removeprefix("sqlite:///")).expanduser()))


def is_postgres(url: str) -> bool:
    """Whether it is a PostgreSQL URL or `key=value` connection string, and so no path of an SQLite file."""
    return url.startswith(("postgres://", "postgresql://")) or "=" in url.partition("/")[0]


def _check(config: Config) -> None:
    """Refuse keys that are each of the right type but invalid, alone or together."""

    def refuse(is_wrong: object, message: str) -> None:
        if is_wrong:
            raise AmissError(message)

    times.zone(config.timezone)
    sources = [name for name in ("prometheus", "sql", "stdin") if getattr(config, name) is not None]
    refuse(sources[1:], f"[{'] and ['.join(sources)}] are each a source; keep one, and run a monitor for each")
    refuse(config.is_host and config.by, "by: this machine's own metrics have no groups; name a source")
    refuse(config.normal and config.model, "normal and model each give the baseline; keep one")
    refuse(config.interval is not None and config.interval < 0.001, "interval must be at least 1ms")
    has_history = config.prometheus or config.sql
    for key, moments in (("normal", config.normal or ()), ("since", [] if config.since is None else [config.since])):
        refuse(moments and not has_history, f"{key} needs a source with history: [prometheus] or [sql]")
        try:
            seconds = [moment_in(each, config.timezone, 0) for each in moments]
        except AmissError as error:
            raise AmissError(f"{key}: {error}") from None
        refuse(seconds != sorted(set(seconds)), "normal must be [start, end], in that order")
    if source := config.prometheus:
        clashing = {TIME, *config.by} & source.queries.keys()
        refuse(clashing, f"prometheus.queries: no query may be named {TIME}, or like a label")
        check_metrics(config, list(source.queries))
    if store := config.sql:
        refuse((store.url is None) == (store.url_env is None), "sql: give url, or else url_env")
        has_password = re.search("://[^/]*:[^/]*@|password=", store.url or "")
        refuse(has_password, "sql.url holds a password; name it in password_env")
        refuse(sql.parameters(store.query) != {"start", "end"}, "sql.query must use both :start and :end")
    for name in config.alertmanager.labels if config.alertmanager else ():
        refuse(not (name.isascii() and name.isidentifier()), f"alertmanager.labels.{name}: use letters, digits and _")


def check_metrics(config: Config, known: list[str]) -> None:
    """Refuse a `[metrics.NAME]` table for a metric that is not among those `known`."""
    for name in config.metrics.keys() - known:
        raise AmissError(f"metrics.{name} is not one of the metrics; {suggestion(name, known)}")
