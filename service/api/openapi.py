"""The OpenAPI document, made from the same types that check requests."""

import re
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import msgspec

from service.api.operations import Operation
from service.http.responses import PROBLEM, Problem

_PARAMETER = re.compile(r"<(?:text:)?(\w+)>")
_PROBLEMS = {
    "400": "The body is not JSON.",
    "401": "No known key.",
    "403": "The key's role may not do this.",
    "404": "No such decision, call, point or version.",
    "409": "The `event_id` was used with another body, or the version is damaged.",
    "413": "The body is too large.",
    "422": "A field is wrong or past a limit.",
    "503": "The store is unavailable. Retry with the same `event_id`.",
}


def document(operations: Sequence[Operation]) -> dict[str, Any]:
    """Describes the operations, and the health checks."""
    types = [
        Problem,
        *(kind for operation in operations for kind in (operation.takes, operation.gives) if kind),
    ]
    references, components = msgspec.json.schema_components(
        types, ref_template="#/components/schemas/{name}"
    )
    schemas = dict(zip(types, references, strict=True))

    def content(kind: Any, media: str = "application/json") -> dict[str, Any]:
        return {"content": {media: {"schema": schemas[kind]}}}

    paths: dict[str, Any] = {}
    for operation in operations:
        paths.setdefault(_PARAMETER.sub(r"{\1}", operation.path), {})[operation.method.lower()] = {
            "summary": operation.summary,
            "description": (
                "Needs the key of the "
                f"{' or the '.join(dict.fromkeys([*operation.roles, 'admin']))}."
            ),
            "parameters": [
                {
                    "name": name,
                    "in": "path",
                    "required": True,
                    "schema": {"type": "string", "minLength": 1},
                }
                for name in _PARAMETER.findall(operation.path)
            ],
            **(
                {"requestBody": {"required": True, **content(operation.takes)}}
                if operation.takes
                else {}
            ),
            "responses": {
                "200": {"description": "Done.", **content(operation.gives)},
                **{
                    status: {"description": text, **content(Problem, PROBLEM)}
                    for status, text in _PROBLEMS.items()
                },
            },
        }
    for path, summary in {
        "/healthz": "The process is alive",
        "/readyz": "The store answers too",
    }.items():
        responses = {
            "200": {"description": "Yes."},
            "503": {"description": "No.", **content(Problem, PROBLEM)},
        }
        paths[path] = {"get": {"summary": summary, "security": [], "responses": responses}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "recovery-bandit", "version": version("recovery-bandit")},
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"key": []}],
    }
