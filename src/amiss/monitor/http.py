"""HTTP requests with a deadline and a size limit. No error or log record holds a URL or a credential."""

import base64
import ssl
import time
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from amiss.errors import AmissError

MAX_BYTES = 2**30


class Unavailable(AmissError):
    """An outside service gave no complete answer. A retry may succeed."""


class Refused(Unavailable):
    """An outside service rejected the request as wrong, so a retry would fail too."""


@dataclass(frozen=True)
class Service:
    """An HTTP server, and how to authenticate with it."""

    title: str  # stands for the URL in messages
    url: str = field(repr=False)
    timeout: float  # seconds
    token: str | None = field(default=None, repr=False)
    login: str | None = field(default=None, repr=False)  # user:password
    ca_file: str | None = None  # replaces the system's trust store

    def post(self, path: str, body: bytes, content_type: str) -> bytes:
        """POST to `path` below the URL, and return the response's body.

        An empty `path` posts to the URL itself, as for a webhook. That URL is a secret which the response may
        quote, so the error then leaves the response out.

        Raises:
            Refused: The status is 400 or 422.
            Unavailable: Any other failure. A redirect is one, since it could take the credentials to another host.
        """
        headers = {"Content-Type": content_type, "Accept-Encoding": "identity", "User-Agent": "amiss"}
        if self.token is not None:
            headers["Authorization"] = f"Bearer {self.token}"
        if self.login is not None:
            headers["Authorization"] = f"Basic {self._encoded_login}"
        status, answer = self._send(self.url.rstrip("/") + path if path else self.url, headers, body)
        if 200 <= status < 300:
            return answer
        detail = self._redacted(answer.decode(errors="replace").strip())[:1000] if path else ""
        raise (Refused if status in (400, 422) else Unavailable)(f"{self.title} answered {status} {detail}")

    def _send(self, url: str, headers: dict[str, str], body: bytes) -> tuple[int, bytes]:
        """Return the status and the body. This uses httpx's transport, because its `Client` logs every URL."""
        import httpx  # only a monitor that makes requests pays for the import

        deadline, answer = time.monotonic() + self.timeout, bytearray()
        extensions = {"timeout": httpx.Timeout(self.timeout).as_dict()}
        try:
            request = httpx.Request("POST", url, headers=headers, content=body, extensions=extensions)
            with (
                httpx.HTTPTransport(verify=self._tls, proxy=_proxy_for(url)) as transport,
                closing(transport.handle_request(request)) as response,
            ):
                for chunk in response.iter_raw():
                    answer += chunk
                    if time.monotonic() > deadline or len(answer) > MAX_BYTES:
                        break
                else:
                    return response.status_code, bytes(answer)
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

    def _redacted(self, text: str) -> str:
        """Remove the credentials from a response, which may quote the request."""
        password = self.login and self.login.partition(":")[2]
        for secret in filter(None, (self.token, self._encoded_login, password)):
            text = text.replace(secret, "…")
        return text


def _proxy_for(url: str) -> str | None:
    """The proxy that `http_proxy`, `https_proxy` and `no_proxy` give for a URL, by the standard library's rules.

    So `all_proxy` is ignored, and the tunnel for HTTPS is opened in plain HTTP whatever scheme its proxy is given.
    """
    parts = urlsplit(url)
    if not (proxy := getproxies().get(parts.scheme)) or proxy_bypass(parts.netloc):
        return None
    return proxy if parts.scheme == "http" and "://" in proxy else "http://" + proxy.rpartition("://")[2]
