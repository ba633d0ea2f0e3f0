"""HTTP requests with a deadline and a size limit. No error or log record holds a URL or a credential."""

import base64
import re
import ssl
import time
from contextlib import closing, suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import NamedTuple
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from amiss.errors import AmissError

MAX_BYTES = 2**30  # of an answer
MAX_DETAIL = 1000  # characters of a server's complaint that an error quotes
MAX_WEBHOOK_DETAIL = 200
PERMANENT = 400, 410, 413, 422  # a 401, 403 or 404 may be mended on the server, and the same request then work


class Unavailable(AmissError):
    """An outside service gave no complete answer. A retry may succeed."""

    def __init__(self, message: str, status: int = 0, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.status = status  # or 0 if it did not answer
        self.retry_after = retry_after  # seconds for which it asked to be left alone


class Refused(Unavailable):
    """An outside service rejected the request as wrong, so a retry would fail too."""


class Response(NamedTuple):
    status: int
    body: bytes
    retry_after: str


@dataclass(frozen=True)
class Service:
    """An HTTP server, and how to authenticate with it."""

    title: str  # stands for the URL in messages
    url: str = field(repr=False)
    timeout: float  # seconds
    token: str | None = field(default=None, repr=False)
    login: str | None = field(default=None, repr=False)  # user:password
    ca_file: str | None = None  # replaces the system's trust store
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)  # the values of those headers that must not be shown

    def get(self, path: str) -> bytes:
        """Like `post`. The path may end in a query string."""
        return self._request("GET", path, b"", {})

    def post(self, path: str, body: bytes, content_type: str) -> bytes:
        """POST to `path` below the URL, and return the response's body.

        An empty `path` posts to the URL itself, as for a webhook. That URL is a secret.

        Raises:
            Refused: The status is `PERMANENT`.
            Unavailable: Any other failure. A redirect is one, since it could take the credentials to another host.
        """
        return self._request("POST", path, body, {"Content-Type": content_type})

    def _request(self, method: str, path: str, body: bytes, headers: dict[str, str]) -> bytes:
        """Send a request with the credentials, and return the body of a success. Any other status raises."""
        headers = {"User-Agent": "amiss", **self.headers, **headers, "Accept-Encoding": "identity"}
        if self.token is not None:
            headers["Authorization"] = f"Bearer {self.token}"
        if self.login is not None:
            headers["Authorization"] = f"Basic {self._encoded_login}"
        url = self.url.rstrip("/") + path if path else self.url
        response = self._send(method, url, headers, body)
        if 200 <= response.status < 300:
            return response.body

        is_webhook = not path
        detail = self._redacted(response.body.decode(errors="replace").strip(), is_url_secret=is_webhook)
        length = MAX_WEBHOOK_DETAIL if is_webhook else MAX_DETAIL
        message = f"{self.title} answered {response.status} {detail[:length]}"
        error_type = Refused if response.status in PERMANENT else Unavailable
        raise error_type(message, response.status, _seconds_until(response.retry_after))

    def _send(self, method: str, url: str, headers: dict[str, str], body: bytes) -> Response:
        """Make one exchange within the deadline. It uses httpx's transport, because its `Client` logs every URL."""
        import httpx  # only a monitor that makes requests pays for the import

        deadline = time.monotonic() + self.timeout
        answer = bytearray()
        extensions = {"timeout": httpx.Timeout(self.timeout).as_dict()}
        try:
            request = httpx.Request(method, url, headers=headers, content=body, extensions=extensions)
            with (
                httpx.HTTPTransport(verify=self._tls, proxy=_proxy_for(url)) as transport,
                closing(transport.handle_request(request)) as response,
            ):
                for chunk in response.iter_raw():
                    answer += chunk
                    if time.monotonic() > deadline or len(answer) > MAX_BYTES:
                        break
                else:
                    return Response(response.status_code, bytes(answer), response.headers.get("Retry-After", ""))
        except httpx.RemoteProtocolError:
            raise Unavailable(f"{self.title} broke off its answer, or does not speak HTTP") from None
        except (httpx.NetworkError, httpx.TimeoutException, httpx.ProxyError, OSError) as error:
            raise Unavailable(f"cannot reach {self.title}: {error}") from None
        except (httpx.HTTPError, httpx.InvalidURL, ValueError, ImportError) as error:  # their text may quote a secret
            raise Unavailable(f"cannot reach {self.title}: {type(error).__name__}; check its URL and proxy") from None
        raise Unavailable(f"{self.title} is too slow, or its answer too large")

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context(cafile=self.ca_file)

    @property
    def _encoded_login(self) -> str:
        return base64.b64encode((self.login or "").encode()).decode()

    def _redacted(self, text: str, is_url_secret: bool) -> str:
        """Remove the credentials from a response, which may quote the request."""
        secrets = [self.token, self._encoded_login]
        if self.login:
            secrets.append(self.login.partition(":")[2])
        secrets += self.secrets
        if is_url_secret:
            parts = urlsplit(self.url)
            secrets += re.findall(r"[\w-]{4,}", f"{parts.path} {parts.query} {unquote(parts.path + parts.query)}")
        # The longest goes first, since a shorter one may be a part of it.
        for secret in sorted(filter(None, secrets), key=len, reverse=True):
            text = text.replace(secret, "…")
        return text


def _seconds_until(retry_after: str) -> float:
    """The wait that a Retry-After header asks for, as a count of seconds or a date; or 0."""
    with suppress(ValueError):
        if retry_after.isdigit():
            return float(retry_after)
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0.0


def _proxy_for(url: str) -> str | None:
    """The proxy that `http_proxy`, `https_proxy` and `no_proxy` give for a URL, by the standard library's rules.

    So `all_proxy` is ignored, and the tunnel for HTTPS is opened in plain HTTP whatever scheme its proxy is given.
    """
    parts = urlsplit(url)
    proxy = getproxies().get(parts.scheme)
    if not proxy or proxy_bypass(parts.netloc):
        return None
    if parts.scheme == "http" and "://" in proxy:
        return proxy
    return "http://" + proxy.rpartition("://")[2]
