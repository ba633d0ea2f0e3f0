"""Serve the live page from a thread of its own. Its buttons leave requests in the inbox, as the commands do."""

import socket
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

import msgspec
import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from amiss.errors import AmissError, log
from amiss.monitor import inbox
from amiss.monitor.config import Config, WebSection, moment_in
from amiss.monitor.groups import answering
from amiss.monitor.groups.fleet import Fleet
from amiss.monitor.web import views
from amiss.monitor.web.board import Publisher
from amiss.monitor.web.guard import HEADERS, Guard
from amiss.reporting.html.page import plotly_script

MAX_BODY = 2**16  # bytes, which is far more than any button sends
MAX_ECHOED = 20  # characters of an unknown incident's name, in the page that says so
PUBLISH_SECONDS = 1.0  # to wait for a board that shows an answer, so that the page reloads into it
SHUTDOWN_SECONDS = 5.0  # to wait for the server's thread


class ButtonPress(msgspec.Struct, forbid_unknown_fields=True):
    """What a button sends. Its times are written as on the command line."""

    verb: answering.Action
    incident: str | None = None
    group: tuple[str, ...] | None = None
    start: str | None = None
    end: str = "now"
    number: int | None = None

    def request(self, config: Config) -> answering.Request:
        if self.verb == "undo" or self.incident is not None:
            return answering.Request(self.verb, self.incident, number=self.number)
        if self.verb == "dismiss" or self.start is None:
            raise AmissError("name an incident, or a range of time")
        start = moment_in(self.start, config.timezone, time.time())
        end = moment_in(self.end, config.timezone, time.time())
        if start >= end:
            raise AmissError("the range must end after it starts")
        return answering.Request(self.verb, None, self.group, start, end)


class Site:
    """The page's routes. They run in the server's threads, and read only the published board."""

    def __init__(self, config: Config, publisher: Publisher, guard: Guard) -> None:
        self._config = config
        self._publisher = publisher
        self._guard = guard

    def application(self) -> Starlette:
        routes = [
            Route("/", self._page),
            Route("/answer", self._answer, methods=["POST"]),
            Route("/live.js", self._script),
            Route("/plotly.js", self._plotly),
        ]
        middleware = [Middleware(BaseHTTPMiddleware, self._guarded), Middleware(GZipMiddleware, compresslevel=2)]
        return Starlette(routes=routes, middleware=middleware)

    async def _guarded(self, request: Request, respond: Callable[[Request], Awaitable[Response]]) -> Response:
        response = self._guard.refusal(request) or await respond(request)
        response.headers.update(HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    def _page(self, request: Request) -> Response:
        """Draw a view. It is named in the query, so that every link is relative, and works behind any proxy."""
        board = self._publisher.board
        query = request.query_params
        if board is None:
            return _html(views.starting())
        if query.get("edition") == board.edition:  # the page that asks is up to date
            return Response(status_code=204)
        if "incident" in query:
            incident = board.incident(query["incident"])
            if incident is None:
                name = query["incident"][:MAX_ECHOED]
                return _html(views.not_found(board, f"open or recent incident {name}"), 404)
            return _html(views.of_incident(board, incident))
        if "group" in query:
            group = board.group(tuple(query.getlist("group")))
            if group is None:
                return _html(views.not_found(board, "such group"), 404)
            return _html(views.of_group(board, group))
        return _html(views.of_everything(board))

    async def _answer(self, request: Request) -> Response:
        """Carry out a button's answer. It takes JSON alone, which no form on another site can send."""
        length = request.headers.get("content-length", "")
        is_json = request.headers.get("content-type") == "application/json"
        if not is_json or not length.isdecimal() or int(length) > MAX_BODY:
            return PlainTextResponse("Send a short JSON object, as the page's buttons do.", 415)
        try:
            press = msgspec.json.decode(await request.body(), type=ButtonPress)
            reply = await run_in_threadpool(self._ask, press.request(self._config))
        except (AmissError, msgspec.DecodeError) as error:
            return PlainTextResponse(str(error).encode(errors="replace"), 400)
        return PlainTextResponse(reply.encode(errors="replace"))

    def _ask(self, request: answering.Request) -> str:
        reply = inbox.wait(inbox.ask(self._config.folder, request))
        self._publisher.wait(PUBLISH_SECONDS)
        return reply

    def _script(self, _: Request) -> Response:
        return Response(views.pages().get_template("live.js").render(), media_type="text/javascript")

    def _plotly(self, _: Request) -> Response:
        return Response(
            plotly_script(), headers={"Cache-Control": "private, max-age=86400"}, media_type="text/javascript"
        )


def _html(text: str, status: int = 200) -> Response:
    return Response(text.encode(errors="replace"), status, media_type="text/html")


@contextmanager
def serving(section: WebSection, fleet: Fleet) -> Iterator[Publisher]:
    """Serve on the configured address, and yield what the monitor publishes to."""
    guard = Guard(section)
    try:
        family = socket.AF_INET6 if ":" in section.host else socket.AF_INET
        listener = socket.create_server((section.host, section.port), family=family)
    except OSError as error:
        raise AmissError(
            f"web: cannot listen on {section.host}:{section.port} ({error.strerror}); choose another address"
        ) from None
    publisher = Publisher(fleet)
    settings = uvicorn.Config(
        Site(fleet.config, publisher, guard).application(),
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="error",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=1,
    )
    server = uvicorn.Server(settings)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    with listener:
        thread.start()
        log.info(f"The live page is at {section.address}")
        try:
            yield publisher
        finally:
            server.should_exit = True
            thread.join(SHUTDOWN_SECONDS)
