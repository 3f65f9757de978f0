"""The OpenAPI document, generated from the routes' types."""

import functools
import inspect
import re
from collections.abc import Sequence
from importlib.metadata import version
from types import NoneType
from typing import Any

import msgspec
from aiohttp import web

from streamid.service.http.bodies import MAX_AUDIO_BYTES, MAX_JSON_BYTES, AudioBody
from streamid.service.http.routes import Access, Problem, Route, json_response

Schema = dict[str, Any]

_TOKEN: list[Schema] = [{"bearer": []}, {"query": []}]
_SECURITY = {Access.ALWAYS: _TOKEN, Access.STREAMS: [*_TOKEN, {}], Access.OWN: [], Access.PAGE: []}


def describing(routes: Sequence[Route]) -> list[Route]:
    """These routes, and one that serves their document."""

    async def get_document() -> web.Response:
        return json_response(made())

    everything = [*routes, Route("GET", "/openapi.json", get_document, "This document", media="application/json")]
    made = functools.cache(lambda: document(everything))
    return everything


def document(routes: Sequence[Route]) -> Schema:
    routes = [route for route in routes if route.documented]
    kinds = list(dict.fromkeys([Problem, *(kind for route in routes for kind in _json_types(route).values())]))
    schemas, components = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    schema_of, paths = dict(zip(kinds, schemas, strict=True)), dict[str, Schema]()
    for route in routes:
        own = {role: schema_of[kind] for role, kind in _json_types(route).items()}
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, own, schema_of[Problem])
    tokens = {
        "bearer": {"type": "http", "scheme": "bearer"},
        "query": {"type": "apiKey", "in": "query", "name": "token"},
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "streamid", "version": version("streamid"), "summary": "Who is speaking, live"},
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": tokens},
    }


def _json_types(route: Route) -> dict[str, Any]:
    answer = None if route.websocket or route.media else route.types.get("return")
    kinds = {"body": route.types.get("body"), "answer": answer, "messages": route.messages}
    return {role: kind for role, kind in kinds.items() if kind not in (None, NoneType, AudioBody)}


def _operation(route: Route, schemas: dict[str, Schema], problem: Schema) -> Schema:
    operation = {
        "operationId": "_".join(re.findall(r"\w+", f"{route.method.lower()} {route.path}")),
        "summary": route.summary,
        "security": _SECURITY[route.access],
        "parameters": _parameters(route),
        "responses": _success(route, schemas) | {"default": _content("Why it was refused", problem)},
    }
    if description := inspect.getdoc(route.handler):
        operation["description"] = description
    if "body" in schemas:
        operation["requestBody"] = _content(f"At most {MAX_JSON_BYTES >> 20} MB", schemas["body"]) | {"required": True}
    elif "body" in route.types:
        meaning = f"An audio file in any format that `streamid identify` reads, of at most {MAX_AUDIO_BYTES >> 20} MB"
        operation["requestBody"] = _content(meaning, {}, "application/octet-stream") | {"required": True}
    return operation


def _parameters(route: Route) -> list[Schema]:
    found = [{"name": name, "in": "path", "required": True, "schema": {"type": "string"}} for name in route.fields]
    if kind := route.query or route.types.get("query"):
        query = msgspec.json.schema_components([kind])[1][kind.__name__]
        found += [
            {"name": name, "in": "query", "required": name in query["required"], "schema": schema}
            for name, schema in query["properties"].items()
            if name != "token"
        ]
    return found


def _success(route: Route, schemas: dict[str, Schema]) -> Schema:
    if route.websocket:
        return {"101": _content("A WebSocket, which sends these messages", schemas.get("messages", {}))}
    if route.media:
        return {"200": _content(route.summary, {}, route.media)}
    if "answer" in schemas:
        return {str(route.status): _content(route.summary, schemas["answer"])}
    return {"204": {"description": "Done"}}


def _content(description: str, schema: Schema, media: str = "application/json") -> Schema:
    return {"description": description, "content": {media: {"schema": schema}}}
