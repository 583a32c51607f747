"""Reading a request's fields, from JSON, a form or the query string, within limits."""

import json
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import Message

from cubemt.errors import InputError

_BYTES_PER_CHARACTER = 12  # four bytes of UTF-8, each percent-encoded
MOST_TEXTS = 10_000


async def read_fields(request: Request, character_limit: int) -> dict[str, Any]:
    limit, size = _BYTES_PER_CHARACTER * character_limit + 65_536, 0
    too_large = HTTPException(413, f"The request is over {limit} bytes")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large

    async def receive() -> Message:
        nonlocal size
        message = await request.receive()
        if (size := size + len(message.get("body", b""))) > limit:
            raise too_large
        return message

    bounded, pairs = Request(request.scope, receive), request.query_params.multi_items()
    body: Any = {}
    if "json" in request.headers.get("content-type", "").lower():
        try:
            body = json.loads(await bounded.body() or b"{}")
        except (ValueError, RecursionError):
            body = None
        if not isinstance(body, dict):
            raise InputError("Invalid JSON format")
    else:
        async with bounded.form(
            max_files=0, max_fields=MOST_TEXTS + 16, max_part_size=limit
        ) as form:
            pairs += [(key, str(value)) for key, value in form.multi_items()]
    repeated = [value for key, value in pairs if key == "q"]
    return dict(pairs) | ({"q": repeated} if len(repeated) > 1 else {}) | body


def text_field(fields: dict[str, Any], name: str, default: str = "") -> str:
    value = fields.get(name) or default
    if not (value and isinstance(value, str)):
        raise InputError(f"Invalid request: missing {name} parameter")
    return value


def texts_field(fields: dict[str, Any], character_limit: int) -> list[str]:
    texts = (
        fields["q"]
        if isinstance(fields.get("q"), list) and fields["q"]
        else [text_field(fields, "q")]
    )
    if not all(isinstance(text, str) for text in texts):
        raise InputError("Invalid request: q must be a string or a list of strings")
    if len(texts) > MOST_TEXTS or sum(map(len, texts)) > character_limit:
        raise HTTPException(
            413, f"The request is over {character_limit} characters or {MOST_TEXTS} texts"
        )
    return texts


def count_field(fields: dict[str, Any], name: str, most: int) -> int:
    value = str(fields.get(name) or 0)
    if not (value.isdecimal() and len(value) < 9 and int(value) <= most):
        raise InputError(f"Invalid request: {name} must be from 0 to {most}")
    return int(value)
