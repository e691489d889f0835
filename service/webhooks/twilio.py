"""The action URL of a Twilio <Gather>, and the call's status callback. It answers TwiML."""

import base64
import hmac
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import parse_qsl, urlencode, urlsplit
from xml.etree.ElementTree import Element, SubElement, tostring

from flask import Request, Response
from werkzeug.exceptions import Forbidden

from recovery.config.prompts import wordings
from recovery.config.schema import TwilioSection
from recovery.errors import InvalidInput
from recovery.protocol.messages import Decision
from recovery.protocol.turns import Heard
from service.http import requests
from service.http.responses import Whole
from service.http.service import Service
from service.webhooks.conversation import Conversation

ENDED = ("completed", "busy", "failed", "no-answer", "canceled")
STARTING = ("queued", "initiated", "ringing")
SLOT = "slot."
"""Query parameters that start so fill the prompt's slots.

The rest, but for `language`, are features.
"""

Pairs = list[tuple[str, str]]
_DECLARATION = b'<?xml version="1.0" encoding="UTF-8"?>'
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def webhook(service: Service, request: Request) -> Response:
    """Answers one request from Twilio."""
    options = service.engine.config.twilio
    pairs = parse_qsl(
        requests.body(request.environ).decode(errors="replace"), keep_blank_values=True
    )
    url = _signed_url(request, options, pairs)
    form = dict(pairs)
    query = request.args.to_dict()
    if not form.get("CallSid"):
        raise InvalidInput(
            "The request has no `CallSid`. Point a <Gather> action or a status callback here."
        )
    conversation = Conversation(
        service, form["CallSid"], request.headers.get("I-Twilio-Idempotency-Token")
    )
    status = form.get("CallStatus")
    heard = _heard(form, query)
    twiml = Element("Response")
    if status in ENDED:
        conversation.end()
    elif status in STARTING and not heard.text:
        _gather(twiml, options, url, heard.language, wordings(options.greeting, heard.language)[0])
    elif heard.is_understood(options.min_confidence):
        conversation.understood(heard)
        _hand_back(twiml, options, url, form, query)
    else:
        _speak(twiml, options, url, heard.language, conversation.recover(heard))
    return Whole(
        _DECLARATION + _NOT_XML.sub("", tostring(twiml, "unicode")).encode(),
        "text/xml; charset=utf-8",
    )


def _heard(form: dict[str, str], query: dict[str, str]) -> Heard:
    confidence = None
    with suppress(KeyError, ValueError):
        confidence = float(form["Confidence"])
    return Heard(
        text=form.get("SpeechResult") or form.get("Digits", ""),
        confidence=confidence,
        context={
            name: _typed(value)
            for name, value in query.items()
            if name != "language" and not name.startswith(SLOT)
        },
        slots={
            name.removeprefix(SLOT): value for name, value in query.items() if name.startswith(SLOT)
        },
        language=query.get("language") or None,
    )


def _typed(text: str) -> object:
    if re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d+)?", text):
        return float(text)
    return {"true": True, "false": False, "": None}.get(text, text)


def _speak(
    twiml: Element, options: TwilioSection, url: str, language: str | None, decision: Decision
) -> None:
    if not decision.ends_call:
        return _gather(twiml, options, url, language, decision.prompt)
    _say(twiml, options, language, decision.prompt)
    if number := options.dial.get(decision.strategy or ""):
        SubElement(twiml, "Dial").text = number
    else:
        SubElement(twiml, "Hangup")


def _hand_back(
    twiml: Element, options: TwilioSection, url: str, form: dict[str, str], query: dict[str, str]
) -> None:
    """The target comes from the config alone.

    A <Redirect> does not carry the speech, so its query does.
    """
    if not options.app_url:
        return _gather(twiml, options, url, query.get("language"), None)
    passed = {name: value for name, value in query.items() if not name.startswith(SLOT)}
    passed |= {
        name: form[name] for name in ("SpeechResult", "Confidence", "Digits") if name in form
    }
    target = urlsplit(options.app_url)
    passed |= dict(parse_qsl(target.query))
    SubElement(twiml, "Redirect", method="POST").text = target._replace(
        query=urlencode(passed)
    ).geturl()


def _gather(
    twiml: Element, options: TwilioSection, url: str, language: str | None, prompt: str | None
) -> None:
    own = {"action": url, "method": "POST", "actionOnEmptyResult": True}
    gather = SubElement(
        twiml,
        "Gather",
        _attributes(
            {"input": "speech", "speechTimeout": "auto", **options.gather, **own}, language
        ),
    )
    _say(gather, options, language, prompt)


def _say(parent: Element, options: TwilioSection, language: str | None, prompt: str | None) -> None:
    if prompt:
        SubElement(parent, "Say", _attributes({**options.say}, language)).text = prompt


def _attributes(values: dict[str, object], language: str | None) -> dict[str, str]:
    values = values | ({"language": language} if language else {})
    return {
        name: str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in values.items()
    }


def _signed_url(request: Request, options: TwilioSection, pairs: Pairs) -> str:
    """The URL that Twilio called.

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
