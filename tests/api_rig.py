"""A client of the HTTP interface that checks every answer against the OpenAPI document."""

import http.client
import json
import re
from typing import NamedTuple
from urllib.parse import quote, urlencode, urlsplit

from jsonschema import Draft202012Validator


class Answer(NamedTuple):
    status: int
    body: object


class Api:
    def __init__(self, url, token):
        self.address, self.token = urlsplit(url).netloc, token
        self.document = json.loads(self._send("GET", "/openapi.json", None, {})[1])

    def __call__(self, request, *fields, body=None, headers=None, **query):
        """`request` is such as "GET /speakers/{name}", and `fields` fill its path."""
        method, template = request.split()
        values = iter(fields)
        path = re.sub(r"{\w+}", lambda _: quote(next(values), safe=""), template)
        content = json.dumps(body).encode() if isinstance(body, dict) else body
        response, data = self._send(method, f"{path}?{urlencode(query)}", content, headers or {})
        responses = self.document["paths"][template][method.lower()]["responses"]
        described = responses[str(response.status) if response.status < 400 else "default"]
        if not (kinds := described.get("content")):
            assert not data
            return Answer(response.status, None)
        ((media, kind),) = kinds.items()
        assert response.headers["Content-Type"].startswith(media.rstrip("*"))
        if media != "application/json":
            return Answer(response.status, data)
        Draft202012Validator(kind["schema"] | {"components": self.document["components"]}).validate(json.loads(data))
        return Answer(response.status, json.loads(data))

    def names(self):
        return [speaker["name"] for speaker in self("GET /speakers").body]

    def _send(self, method, path, content, headers):
        connection = http.client.HTTPConnection(self.address, timeout=300)
        try:
            connection.request(method, path, content, {"Authorization": f"Bearer {self.token}"} | headers)
            return (response := connection.getresponse()), response.read()
        finally:
            connection.close()
