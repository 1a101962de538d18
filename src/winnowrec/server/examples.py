"""The requests that the /docs page offers to try, made from the model in service."""

from copy import deepcopy
from typing import Any

from winnowrec.server import schemas
from winnowrec.server.answers import Answers, Listed

# The open page knows nothing of the model. It asks for the examples once it has the token.
AFTER_TOKEN = """<script>
let tried;
ui.getStore().subscribe(async () => {
  const token = ui.authSelectors.authorized()?.getIn(["token", "value"]);
  if (!token || token === tried) return;
  tried = token;
  const answer = await fetch("docs/examples.json", {headers: {Authorization: `Bearer ${token}`}});
  if (answer.ok) ui.specActions.updateSpec(await answer.text());
});
</script>"""


def with_examples(spec: dict[str, Any], answers: Answers | None, name_users: bool) -> dict:
    """A copy of the OpenAPI document, with an example for each route's query and body.

    The items are those that any visitor is offered. Without `answers`, all ids are made up.
    """
    items: list[Any] = ["dune", "emma"]
    user: Any = "ann"
    if answers is not None and (name_users or not answers.model.items_are_users):
        (popular,) = answers.recommend([schemas.ListRequest(k=2)])
        found = popular.answer["items"] if isinstance(popular, Listed) else []
        items = [entry["item"] for entry in found] or items
    person: dict[str, Any] = {"history": items[:1]}
    if answers is not None and name_users and len(answers.model.users):
        person = {"user": (user := answers.model.users.take([0]).tolist()[0])}
    examples = {
        "/recommend": {**person, "k": 5},
        "/rank": {**person, "items": items},
        "/similar": {"item": items[0], "k": 5},
        "/people": {"user": user, "k": 5},
        "/audience": {"item": items[0], "k": 5},
        "/explain": {**person, "item": items[-1]},
        "/events": {"events": [{"user": "a-test-user", "item": items[0]}]},
    }
    spec = deepcopy(spec)
    for path, example in examples.items():
        routes = spec["paths"][path]
        routes["post"]["requestBody"]["content"]["application/json"]["example"] = example
        for parameter in routes.get("get", {}).get("parameters", ()):
            if (value := example.get(name := parameter["name"])) is not None:
                as_text = list(map(str, value)) if isinstance(value, list) else str(value)
                parameter["example"] = value if name == "k" else as_text
    return spec
