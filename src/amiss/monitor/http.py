"""One HTTP request, with a deadline. No error ever holds an address or a credential."""

import base64
import http.client
import ssl
import time
import urllib.error
import urllib.request
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from amiss.errors import AmissError

MAX_BYTES = 2**30


class Unavailable(AmissError):
    """An outside service gave no whole answer. It may do so later."""


class Refused(Unavailable):
    """It answered that the request itself is wrong."""


class _NoRedirect(urllib.request.HTTPRedirectHandler):
    """A redirect would carry the credentials to another host."""

    def redirect_request(self, *_: Any) -> None:
        return None


@dataclass(frozen=True)
class Service:
    title: str  # stands for the address in messages
    url: str = field(repr=False)
    timeout: float
    token: str | None = field(default=None, repr=False)
    login: str | None = field(default=None, repr=False)  # user:password
    ca_file: str | None = None

    def post(self, path: str, body: bytes, content_type: str) -> bytes:
        headers = {"Content-Type": content_type}
        if self.token is not None:
            headers["Authorization"] = f"Bearer {self.token}"
        if self.login is not None:
            headers["Authorization"] = "Basic " + base64.b64encode(self.login.encode()).decode()
        request = urllib.request.Request(self.url.rstrip("/") + path if path else self.url, body, headers)
        deadline, answer = time.monotonic() + self.timeout, bytearray()
        try:
            with self._opener.open(request, timeout=self.timeout) as response:
                while piece := response.read1(2**20):
                    answer += piece
                    if time.monotonic() > deadline or len(answer) > MAX_BYTES:
                        raise Unavailable(f"{self.title} is too slow, or its answer too large")
                if response.length:
                    raise Unavailable(f"{self.title} broke off its answer")
        except urllib.error.HTTPError as error:
            with error:
                said = self._without_secrets(error.read(1000).decode(errors="replace").strip()) if path else ""
            raise (Refused if error.code in (400, 422) else Unavailable)(
                f"{self.title} answered {error.code} {said}"
            ) from None
        except (OSError, http.client.HTTPException, ValueError) as error:
            cause = getattr(error, "reason", error)
            why = cause if isinstance(cause, OSError) else type(error).__name__
            raise Unavailable(f"cannot reach {self.title}: {why}") from None
        return bytes(answer)

    @cached_property
    def _opener(self) -> urllib.request.OpenerDirector:
        secure = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=self.ca_file))
        return urllib.request.build_opener(_NoRedirect, secure)

    def _without_secrets(self, text: str) -> str:
        """A server may quote the request in its complaint."""
        password = self.login and self.login.partition(":")[2]
        for secret in filter(
            None, (self.token, password, self.login and base64.b64encode(self.login.encode()).decode())
        ):
            text = text.replace(secret, "…")
        return text
