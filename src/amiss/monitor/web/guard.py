"""Who may ask for the page. Another site can neither read it, frame it, nor press its buttons."""

import base64
import ipaddress
import os
import secrets
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from amiss.errors import AmissError
from amiss.monitor.config import WebSection
from amiss.monitor.config_file import secret

SECRET_ENV = "AMISS_WEB_SECRET"
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'self' 'unsafe-inline'; "
        "img-src data: blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """Checks each request's host, origin and password. It refuses to be made for a public page with no password."""

    def __init__(self, section: WebSection) -> None:
        self._is_local = _is_loopback(section.host)
        self._secret = secret("web.secret_env", section.secret_env) or os.environ.get(SECRET_ENV, "").strip()
        if not self._is_local and not self._secret:
            raise AmissError(
                f"the page on {section.host} would be open to others; export a password as {SECRET_ENV}, "
                "or listen on 127.0.0.1"
            )
        public = urlsplit(section.address.lower())
        self._public_origin = f"{public.scheme}://{public.netloc}"
        self._names = {"localhost", section.host.lower(), public.hostname}

    def refusal(self, request: Request) -> Response | None:
        """The reply to a request that is not allowed; or None, if it is."""
        host = request.headers.get("host", "").lower()
        if not self._is_our_host(host):
            return PlainTextResponse("This page has another address. To reach it by this one, set web.url.", 421)
        if not self._is_from_own_page(request, host):
            return PlainTextResponse("Another site may not use this page.", 403)
        if self._secret and not self._has_secret(request.headers.get("authorization", "")):
            challenge = {"WWW-Authenticate": 'Basic realm="amiss", charset="UTF-8"'}
            return PlainTextResponse("Give any user name, and the monitor's secret as the password.", 401, challenge)
        return None

    def _is_our_host(self, host: str) -> bool:
        """Whether a request's Host header names this page.

        Another site's name can be made to point here, but a numeric address cannot. The port does not count, since a
        tunnel may change it.
        """
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            return False
        if name in self._names or _is_loopback(name):
            return True
        return not self._is_local and _address(name) is not None

    def _is_from_own_page(self, request: Request, host: str) -> bool:
        """Whether the page itself, or no page, made a request. Only a link may lead here from elsewhere."""
        headers = request.headers
        if headers.get("origin") not in (None, f"http://{host}", f"https://{host}", self._public_origin):
            return False
        is_link = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
        return is_link or headers.get("sec-fetch-site", "none") in ("same-origin", "none")

    def _has_secret(self, authorization: str) -> bool:
        """Whether a Basic authorization has the secret as its password, under any user name."""
        try:
            login = base64.b64decode(authorization.removeprefix("Basic "))
        except ValueError:
            return False
        _, _, password = login.partition(b":")
        return secrets.compare_digest(password, self._secret.encode())


def _is_loopback(host: str) -> bool:
    address = _address(host)
    return host == "localhost" or (address is not None and address.is_loopback)


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
