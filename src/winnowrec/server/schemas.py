"""What requests may hold, within the stated limits, and what answers look like."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, StrictBool, StrictInt, StrictStr

MAX_BODY_BYTES = 1 << 20
BODY_SECONDS = 10.0
MAX_K = 1000
MAX_HISTORY = 5000
MAX_FRIENDS = 5000
MAX_LISTED = 50_000  # in an allow or deny list, or among the candidates to rank
MAX_RULES = 50  # in `where`, `max_per`, `show` or `attributes`
LONGEST_ID = 1000
MAX_EVENTS = 10_000  # in one request
MAX_WAITING = 100_000  # events that are not yet written

Text = Annotated[StrictStr, Field(min_length=1, max_length=LONGEST_ID)]
Id = Text | StrictInt
Number = Annotated[FiniteFloat, Field(strict=True)]
Value = Text | StrictInt | Number | StrictBool
Texts = Annotated[list[Text], Field(max_length=MAX_RULES, fail_fast=True)]
Values = Annotated[list[Value], Field(max_length=MAX_RULES, fail_fast=True)]
Wanted = Annotated[dict[Text, Value | Values], Field(max_length=MAX_RULES)]
Limits = Annotated[dict[Text, StrictInt], Field(max_length=MAX_RULES)]

_UNKNOWN = "For each field of the request, how many of its ids the model lacks. They were skipped."


def _list(meaning: str, most: int, default: Any) -> Any:
    return Field(default, description=meaning, max_length=most, fail_fast=True)


class Message(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Event(Message):
    """One thing that a user did. It is read by the rules with which the model's data was.

    It may also have a number for each of the model's signals, such as `dwell`.
    """

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Number | None]

    item: Id = Field(description="The item.")
    time: Text | StrictInt | Number | None = Field(
        None, description="A date, or seconds since 1970. Without it, the event is the latest."
    )
    event: Id | None = Field(None, description="Its type, such as view. Without it, the goal.")
    rating: Number | None = Field(None, description="The user's rating of the item.")


class Posted(Event):
    """An event for the store. It may also have a number for each of the model's signals."""

    user: Id | None = Field(None, description="Who did it. Without it, the user is session:ID.")
    session: Id | None = Field(None, description="The id of its session or basket.")
    id: Id | None = Field(None, description="Of one user's events with this id, one is kept.")
    list: Annotated[StrictStr, Field(max_length=64)] | None = Field(
        None, description="The `list` of the answer that the item came from."
    )


class Events(Message):
    events: list[Posted] = _list("They are all kept, or none is.", MAX_EVENTS, ...)


class Person(Message):
    user: Id | None = Field(None, description="A known user, whose rows join those given here.")
    history: list[Id | Event] = _list("What the user did, oldest first.", MAX_HISTORY, [])
    friends: list[Id] = _list(
        "The user's friends. Skipped without --show-friends.", MAX_FRIENDS, []
    )
    attributes: Texts | Text | Wanted = Field(
        [], description="What is known of a visitor without events, such as country=France."
    )


class Limited(Message):
    k: StrictInt = Field(10, ge=1, le=MAX_K, description="The length of the list.")
    allow: list[Id] | None = _list("List only these.", MAX_LISTED, None)
    deny: list[Id] | None = _list("Never list these.", MAX_LISTED, None)


class Shown(Message):
    show: Texts | Text = Field([], description="Columns of the items table to add to each entry.")


class Steered(Shown, Limited):
    where: Texts | Text | Wanted = Field(
        [], description="Conditions on the items table, such as genre=Drama or price<20."
    )
    max_per: Texts | Text | Limits = Field(
        [], description="The most entries that may share a value, such as brand=2."
    )


class ListRequest(Steered, Person):
    repeats: StrictBool = Field(False, description="Let the list hold what the user already has.")
    again: StrictBool = Field(False, description="List only what the user has had.")
    reserve: Text | None = Field(None, description="Places to keep, as in 2:promo=yes or 10%:new.")
    offset: StrictInt = Field(0, ge=0, le=MAX_K, description="The places to skip, for later pages.")


class SimilarRequest(Steered):
    item: Id | None = Field(None, description="The item to compare with.")
    user: Id | None = Field(None, description="A user, in place of `item`. Needs --show-friends.")
    together: StrictBool = Field(False, description="List what is bought together with the item.")


class AudienceRequest(Limited):
    item: Id = Field(description="The item to offer.")
    k: StrictInt = Field(100, ge=1, le=MAX_K, description="The length of the list.")
    repeats: StrictBool = Field(False, description="Also list the users who have the item.")


class RankRequest(Shown, Person):
    items: list[Id] = _list("The candidates to put in order.", MAX_LISTED, ...)


class PeopleRequest(Limited):
    user: Id = Field(description="A known user.")


class ExplainRequest(Person):
    item: Id = Field(description="The item whose score is explained.")
    k: StrictInt = Field(5, ge=1, le=MAX_K, description="How many reasons of each kind to name.")
    repeats: StrictBool = Field(False, description="Explain the score in a list with repeats.")


class Scored(BaseModel):
    """An entry of a list. It also has the columns that `show` named."""

    model_config = ConfigDict(extra="allow")

    item: str | int = Field(description="The item's id.", examples=["emma"])
    score: float = Field(description="Higher is better, within one list.", examples=[0.41])


class Counted(BaseModel):
    unknown: dict[str, int] = Field(description=_UNKNOWN, examples=[{"history": 1}])


class Named(BaseModel):
    model: str = Field(description="The version of the model file.", examples=["5f0c2a91"])
    list: str = Field(
        description="An id, for the events that the list leads to.",
        examples=["17bfe4a1c2d07e5b9c41d2aa70f3"],
    )


class Personal(Counted):
    user: str | int | None = Field(description="The user who was named.", examples=["ann"])


class ListAnswer(Named, Personal):
    source: str = Field(
        description="What the list rests on: model, history, friends, history+friends, segment "
        "or popular.",
        examples=["history"],
    )
    items: list[Scored] = Field(description="Best first.")


class Neighbour(BaseModel):
    """An item or a user. An item also has the columns that `show` named."""

    model_config = ConfigDict(extra="allow")

    id: str | int = Field(description="Its id.", examples=["emma"])
    score: float = Field(description="Higher is more alike.", examples=[0.73])


class SimilarAnswer(Named, Counted):
    similar: list[Neighbour] = Field(description="Best first.")


class Candidate(BaseModel):
    """A candidate in its place. It also has the columns that `show` named."""

    model_config = ConfigDict(extra="allow")

    item: str | int = Field(description="The item's id.", examples=["emma"])
    score: float | None = Field(description="Null if the item cannot be listed.", examples=[0.41])
    source: str = Field(
        description="As for a list, or else seen, unknown, unavailable or rejected.",
        examples=["model"],
    )


class RankAnswer(Named, Personal):
    items: list[Candidate] = Field(description="Each distinct candidate, best first.")


class Acquaintance(BaseModel):
    friend: str | int = Field(description="The suggested user's id.", examples=["cy"])
    score: float = Field(description="Higher is likelier.", examples=[0.12])


class PeopleAnswer(Personal):
    people: list[Acquaintance] = Field(description="Best first.")


class Prospect(BaseModel):
    user: str | int = Field(description="The user's id.", examples=["cy"])
    score: float = Field(description="Higher is likelier.", examples=[0.12])


class AudienceAnswer(Counted):
    users: list[Prospect] = Field(description="Best first.")


class Reason(BaseModel):
    kind: str = Field(description="What the reason is, such as an item.", examples=["item"])
    id: str | int | None = Field(description="Which one, if it is one.", examples=["dune"])
    value: float = Field(description="Its share of the score, or a cosine.", examples=[0.41])
    basis: str = Field(
        description="exact for a share of the score, and evidence for a cosine.", examples=["exact"]
    )
    has_item: bool | None = Field(description="Whether this friend has the item.", examples=[None])


class ExplainAnswer(Personal):
    item: str | int = Field(description="The item that was named.", examples=["emma"])
    score: float = Field(description="The user's score for the item.", examples=[0.41])
    source: str = Field(description="As for a list.", examples=["history"])
    seen: bool = Field(description="The user has taken or rejected the item.", examples=[False])
    exact: bool = Field(description="Every reason is a term of the score; none is only evidence.")
    reasons: list[Reason] = Field(description="Those whose `basis` is `exact` add up to the score.")


class ModelAnswer(BaseModel):
    model: str | None = Field(description="The model's name.", examples=["auto"])
    version: str = Field(description="As `model` in other answers.", examples=["5f0c2a91"])
    events: int = Field(description="The number of the store's last event in service, or 0.")
    users: int = Field(description="How many users it has.")
    items: int = Field(description="How many items it has.")
    precomputed: int = Field(description="How many users' lists are ready.")
    loaded_at: float = Field(description="When it was loaded, in seconds since 1970.")
    loads: int = Field(description="How many files have been loaded since the start.")
    stale: bool = Field(description="The file cannot be loaded, so an older model is serving.")


class EventsAnswer(BaseModel):
    accepted: int = Field(description="How many events were new. They are on the disk.")
    repeated: int = Field(description="How many had an `id` that was there already.")


class Clicks(BaseModel):
    model: str = Field(description="The model's version.", examples=["5f0c2a91"])
    route: str = Field(description="Where the lists came from.", examples=["/recommend"])
    lists: int = Field(description="How many it served.")
    clicks: int = Field(description="How many of their entries were liked.")
    places: dict[str, int] = Field(description="The clicks by place, from 1.", examples=[{"1": 7}])


class Side(BaseModel):
    users: int = Field(description="How many got a list.")
    lists: int = Field(description="How many they got.")
    clicks: int = Field(description="How many entries they liked.")
    clicks_per_list: float = Field(description="The one over the other.")


class TrialResult(BaseModel):
    name: str = Field(description="The file's name and its share.", examples=["new.winnow=0.1"])
    main: Side = Field(description="The users of the main model.")
    trial: Side = Field(description="The users of the model on trial.")
    difference: float | None = Field(description="The trial's clicks per list, less the main's.")
    low: float | None = Field(description="The start of a 95% interval. Null with few users.")
    high: float | None = Field(description="Its end.")


class ClicksAnswer(BaseModel):
    models: list[Clicks] = Field(description="For each version and route.")
    trial: TrialResult | None = Field(description="Null without --trial.")


class Problem(BaseModel):
    error: str = Field(description="What to change.", examples=["The model has no item 'x'."])
