"""Read the monitor's TOML file. Every mistake is named by its key before anything starts."""

import os
import re
import ssl
import time
import tomllib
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
    Seconds,
    Section,
    WebSection,
    default_folder,
    moment_in,
)
from amiss.monitor.http import Service
from amiss.monitor.sources.history import TIME
from amiss.schema.calendars import PLACE, holidays_of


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
    file = Path(path).expanduser().absolute() if path != "-" else Path(path)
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
    hidden = {name: secret(f"{key}.headers_env.{name}", each) or "" for name, each in access.headers_env.items()}
    for name, text in (access.headers | hidden).items():
        if not re.fullmatch(r"[\w-]+", name, re.ASCII) or not (text.isascii() and text.isprintable()):
            raise AmissError(f"{key}.headers.{name}: a header's name and value must be one line of plain ASCII")
    title, headers = f"{key} at {parts.netloc}", access.headers | hidden
    return Service(title, url, access.timeout, token, login, access.ca_file, headers, tuple(hidden.values()))


def _decoded(expected: type, given: object) -> Seconds | Change:
    if expected is Change:
        if not (found := re.fullmatch(r"((?:\d*\.)?\d+(?:e[-+]?\d+)?) *(%?)", str(given))):
            raise ValueError('expected a number in the metric\'s units, or a share such as "10%"')
        return Change(float(found[1]) / (100 if found[2] else 1), bool(found[2]))
    if isinstance(given, bool) or not isinstance(given, str | int | float) or not _is_duration(given):
        raise ValueError('expected a duration such as "90s", "15m" or "2h"')
    return Seconds(seconds_in(given))


def _is_duration(given: str | float) -> bool:
    seconds = seconds_in(given) if isinstance(given, str) else given  # an integer may be too large for a float
    return 0 <= seconds < 1e10


def _with_toml_key(message: str) -> str:
    """Reword a validation error of msgspec so that it names the TOML key."""
    problem, _, where = message.partition(" - at `$.")
    path = where.rstrip("`").replace("[...]", ".NAME")
    if found := re.match("Object (contains unknown|missing required) field `(.*)`", problem):
        hint = get_type_hints(Config).get(path.partition(".")[0])
        section = Config if hint is None else next(each for each in hint.__args__ if issubclass(each, Section))
        key = f"{path}.{found[2]}" if path else found[2]
        if "unknown" in found[1]:
            return f"{key} is not a key; {suggestion(found[2], section.__struct_encode_fields__)}"
        return f"{key} is missing"
    return f"{path}: {problem[:1].lower()}{problem[1:]}"


def _resolve_paths(config: Config, file: Path) -> None:
    """Make the paths absolute, from the folder of `file`, and give it a default state folder of its own."""
    config.state = config.state or str(default_folder(file.stem, bytes(file)))
    if isinstance(config.calendar, str) and not PLACE.fullmatch(config.calendar):
        config.calendar = str(file.parent / Path(config.calendar).expanduser())
    sqlite = config.sql if config.sql and not is_postgres(config.sql.url or "") else None
    authorities = [(each, "ca_file") for each in (config.prometheus, config.alertmanager, config.webhook)]
    files = [(config.jsonl, "path"), (config.log, "path"), (sqlite, "url")]
    for section, key in [(config, "state"), (config, "model"), (config, "calls"), *authorities, *files]:
        if (given := getattr(section, key, None)) not in (None, "-"):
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

    def refuse(is_wrong: object, message: str) -> None:
        if is_wrong:
            raise AmissError(message)

    times.zone(config.timezone)
    sources = [name for name in ("prometheus", "sql", "stdin", "log") if getattr(config, name) is not None]
    refuse(sources[1:], f"[{'] and ['.join(sources)}] are each a source; keep one, and run a monitor for each")
    refuse(config.is_host and config.by, "by: this machine's own metrics have no groups; name a source")
    refuse(config.normal and config.model, "normal and model each give the baseline; keep one")
    refuse(config.interval is not None and config.interval < 0.001, "interval must be at least 1ms")
    refuse(config.alertmanager and config.alertmanager.resend < 0.001, "alertmanager.resend must be at least 1ms")
    if config.alertmanager and config.alertmanager.urls is None:
        refuse(config.prometheus is None, "alertmanager.urls is missing, and there is no [prometheus] to ask for them")
    for name, rule in config.metrics.items():
        if isinstance(rule.floor, float) and isinstance(rule.ceiling, float):
            refuse(not rule.floor < rule.ceiling, f"metrics.{name}: floor must lie below ceiling")
    if config.web and config.web.url is not None:
        page = urlsplit(config.web.url)
        is_plain = page.scheme in ("http", "https") and page.hostname and not (page.query or page.fragment)
        refuse(not is_plain or "@" in page.netloc, "web.url must be a plain address, such as https://ops.example/amiss")
    refuse(config.log and (config.context or config.calendar), "context and calendar are for metrics, not for a log")
    if config.calendar is not None:
        holidays_of(config.calendar, config.timezone)
    if config.prometheus is not None:
        for name in set(config.context) - config.prometheus.queries.keys():
            raise AmissError(f"context: {name!r} is not a query; {suggestion(name, config.prometheus.queries)}")
    budget.per_second(config.budget)
    call_graph.read(config.calls)
    now = time.time()
    for key, moments in (("normal", config.normal or ()), ("since", [] if config.since is None else [config.since])):
        refuse(moments and not config.has_history, f"{key} needs a source with history: [prometheus] or [sql]")
        try:
            seconds = [moment_in(each, config.timezone, now) for each in moments]
        except AmissError as error:
            raise AmissError(f"{key}: {error}") from None
        refuse(seconds != sorted(set(seconds)), "normal must be [start, end], in that order")
    if source := config.prometheus:
        clashing = {TIME, *config.by} & source.queries.keys()
        refuse(clashing, f"prometheus.queries: no query may be named {TIME}, or like a label")
        check_metrics(
            config, [*source.queries, *(name for name in config.metrics if name.partition("{")[0] in source.queries)]
        )
    if store := config.sql:
        refuse((store.url is None) == (store.url_env is None), "sql: give url, or else url_env")
        has_password = re.search(r"://[^/:]*:[^/]*@|password\s*=", store.url or "")
        refuse(has_password, "sql.url holds a password; name it in password_env")
        parameters = {found[1] for found in SQL_PIECE.finditer(store.query)}
        refuse(not parameters >= {"start", "end"}, "sql.query must use both :start and :end")
        times.zone(store.stored_timezone or "UTC")
    for name in config.alertmanager.labels if config.alertmanager else ():
        refuse(not (name.isascii() and name.isidentifier()), f"alertmanager.labels.{name}: use letters, digits and _")


def check_metrics(config: Config, known: list[str]) -> None:
    """Refuse a `[metrics.NAME]` table for a metric that is not among those `known`."""
    for name in config.metrics.keys() - known:
        raise Mismatch(f"metrics.{name} is not one of the metrics; {suggestion(name, known)}")
