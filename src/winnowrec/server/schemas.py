"""What requests may hold, within the stated limits, and what answers look like."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StrictInt, StrictStr

MAX_BODY_BYTES = 1 << 20
BODY_SECONDS = 10.0
MAX_K = 1000
MAX_HISTORY = 5000
MAX_FRIENDS = 5000
MAX_LISTED = 50_000  # in an allow or deny list
LONGEST_ID = 1000

Id = Annotated[StrictStr, Field(min_length=1, max_length=LONGEST_ID)] | StrictInt


def _ids(meaning: str, most: int, default: list[Id] | None) -> Any:
    return Field(default, description=meaning, max_length=most, fail_fast=True)


class Person(BaseModel):
    model_config = ConfigDict(extra="forbid")

    user: Id | None = Field(None, description="A known user, whose rows join those given here.")
    history: list[Id] = _ids("Items that the user has.", MAX_HISTORY, [])
    friends: list[Id] = _ids("Known users who are the user's friends.", MAX_FRIENDS, [])


class ListRequest(Person):
    k: StrictInt = Field(10, ge=1, le=MAX_K, description="The length of the list.")
    allow: list[Id] | None = _ids("List only these items.", MAX_LISTED, None)
    deny: list[Id] | None = _ids("Never list these items.", MAX_LISTED, None)


class ExplainRequest(Person):
    item: Id = Field(description="The item whose score is explained.")
    k: StrictInt = Field(5, ge=1, le=MAX_K, description="How many items and friends to name.")


class Scored(BaseModel):
    item: str | int
    score: float


class ListAnswer(BaseModel):
    user: str | int | None
    source: str = Field(description="model, history, friends, history+friends or popular.")
    items: list[Scored] = Field(description="Objects with `item` and `score`, best first.")
    unknown: dict[str, int] = Field(description="How many ids of each field the model lacks.")


class Neighbour(BaseModel):
    id: str | int
    score: float


class SimilarAnswer(BaseModel):
    similar: list[Neighbour] = Field(description="Objects with `id` and a cosine, best first.")


class Reason(BaseModel):
    kind: str
    id: str | int | None
    value: float
    basis: str
    has_item: bool | None


class ExplainAnswer(BaseModel):
    user: str | int | None
    item: str | int
    score: float
    source: str
    seen: bool = Field(description="The user has the item already.")
    exact: bool = Field(description="Every reason is a term of the score; none is only evidence.")
    reasons: list[Reason] = Field(description="Those whose `basis` is `exact` add up to the score.")
    unknown: dict[str, int] = Field(description="How many ids of each field the model lacks.")


class Problem(BaseModel):
    error: str
