"""A request from a POST's body, or from a GET's query, which takes the same fields."""

import re
from functools import cache
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError
from pydantic_core import from_json
from starlette.exceptions import HTTPException

Schema = TypeVar("Schema", bound=BaseModel)

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_INTEGER = re.compile(r"-?[0-9]{1,18}")


def read_query(schema: type[Schema], query: bytes) -> Schema:
    """The validated request. A list is given by repeating its name, and nothing else may repeat."""
    kinds, given = _kinds(schema), dict[str, Any]()
    for name, text in parse_qsl(query.decode("latin-1"), keep_blank_values=True):
        kind = kinds.get(name)
        if kind == "array":
            given.setdefault(name, []).append(text)
        elif name in given and kind:
            raise RequestValidationError([{"loc": ("query", name), "msg": "Give it only once"}])
        elif kind == "integer":
            given[name] = int(text) if _INTEGER.fullmatch(text) else text
        else:
            given[name] = _BOOLEANS.get(text.lower(), text) if kind == "boolean" else text
    return _validated(schema, given, "query")


def read_body(schema: type[Schema], body: bytes) -> Schema:
    try:
        given = from_json(body.decode("utf-8-sig"))
    except UnicodeError:
        raise HTTPException(400, "The body is not UTF-8.") from None
    except ValueError as error:
        raise HTTPException(422, f"The body is not JSON: {error}.") from None
    return _validated(schema, given, "body")


def _validated(schema: type[Schema], given: object, place: str) -> Schema:
    try:
        return schema.model_validate(given)
    except ValidationError as error:
        problems = [problem | {"loc": (place, *problem["loc"])} for problem in error.errors()]
        raise RequestValidationError(problems) from None


def parameters(schema: type[BaseModel]) -> list[dict[str, Any]]:
    """The query's description in OpenAPI's form."""
    whole, described = schema.model_json_schema(), []
    for name, field in whole["properties"].items():
        form = dict(field.get("anyOf", [field])[0])
        about = {"name": name, "in": "query", "description": field["description"], "schema": form}
        if form["type"] == "array":
            form["items"] = {"type": "string"}
            about["description"] += " Repeat the parameter for each value."
        described.append(about | {"required": name in whole.get("required", [])})
    return described


@cache
def _kinds(schema: type[BaseModel]) -> dict[str, str]:
    return {parameter["name"]: parameter["schema"]["type"] for parameter in parameters(schema)}
