"""The OpenAPI description as a page that loads nothing from anywhere else."""

import json
from typing import Any, NamedTuple

from winnowrec.core.html import render

_LIMITS = {"minimum": "from {:,.0f}", "maximum": "to {:,.0f}", "maxItems": "at most {:,}"}


class Field(NamedTuple):
    name: str
    place: str
    kind: str
    meaning: str


def reference_page(spec: dict[str, Any]) -> str:
    routes = [
        (method.upper(), path, operation["description"], _fields(spec, operation))
        for path, methods in spec["paths"].items()
        for method, operation in methods.items()
    ]
    return render("winnowrec.server", "api.html", info=spec["info"], routes=routes)


def _fields(spec: dict[str, Any], operation: dict[str, Any]) -> list[Field]:
    fields = [
        Field(p["name"], "query", _kind(p["schema"], p["required"]), p["description"])
        for p in operation.get("parameters", [])
    ]
    messages = {"body": operation.get("requestBody", {}), "answer": operation["responses"]["200"]}
    for place, message in messages.items():
        schema = message.get("content", {}).get("application/json", {}).get("schema", {})
        schema = spec["components"]["schemas"].get(schema.get("$ref", "").rpartition("/")[2], {})
        for name, field in schema.get("properties", {}).items():
            required = place == "body" and name in schema.get("required", [])
            fields.append(Field(name, place, _kind(field, required), field.get("description", "")))
    return fields


def _kind(schema: dict[str, Any], required: bool) -> str:
    forms = schema.get("anyOf", [schema])
    words = [" or ".join(form["type"] for form in forms)]
    words += [
        text.format(form[key]) for form in forms for key, text in _LIMITS.items() if key in form
    ]
    if "default" in schema:
        words.append(f"default {json.dumps(schema['default'])}")
    return ", ".join(words + ["required"] * required)
