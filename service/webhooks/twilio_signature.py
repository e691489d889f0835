"""Checks that a request comes from Twilio."""

import base64
import hmac
import os
import re
from collections.abc import Iterator
from urllib.parse import urlsplit

from flask import Request
from werkzeug.exceptions import Forbidden

from recovery.config.schema import TwilioSection
from service.http.service import current_service

Pairs = list[tuple[str, str]]


def signed_url(request: Request, options: TwilioSection, pairs: Pairs) -> str:
    """Gives the URL that Twilio called, or refuses the request.

    A forged forwarding header gains nothing: the signature covers the URL.
    """
    if not (token := os.environ.get("TWILIO_AUTH_TOKEN")):
        raise Forbidden(
            "Twilio's signature cannot be checked. Set TWILIO_AUTH_TOKEN, and restart the server."
        )
    given = request.headers.get("X-Twilio-Signature", "").encode()
    fields = "".join(name + value for name, value in sorted({*pairs}))
    for url in _possible_urls(request, options):
        if hmac.compare_digest(
            base64.b64encode(hmac.digest(token.encode(), (url + fields).encode(), "sha1")), given
        ):
            return url
    raise Forbidden(
        "The signature is wrong. "
        "Check TWILIO_AUTH_TOKEN and, behind a proxy, `public_url` under [twilio]."
    )


def _possible_urls(request: Request, options: TwilioSection) -> Iterator[str]:
    """Twilio signs the URL sometimes with its port, and sometimes without."""
    environ = request.environ
    tail = request.path + (f"?{environ['QUERY_STRING']}" if environ.get("QUERY_STRING") else "")
    if options.public_url:
        scheme, host, prefix, *_ = urlsplit(
            options.public_url.rstrip("/").removesuffix(request.path)
        )
        mount = current_service().mount
        prefix = prefix.removesuffix(mount) + mount
    else:
        scheme = environ.get("HTTP_X_FORWARDED_PROTO", request.scheme).partition(",")[0].strip()
        host = (
            (environ.get("HTTP_X_FORWARDED_HOST") or request.headers.get("Host", ""))
            .partition(",")[0]
            .strip()
        )
        prefix = environ.get("HTTP_X_FORWARDED_PREFIX", "").rstrip("/")
    bare = re.sub(r":\d+$", "", host)
    for place in (host, bare, f"{bare}:{443 if scheme == 'https' else 80}"):
        yield f"{scheme}://{place}{prefix}{tail}"
