import pandas as pd
import pytest

from winnowrec import Ridge
from winnowrec.auditing import audit
from winnowrec.auditing.result import audit_with
from winnowrec.data import Dataset, inject_noise, synthetic


@pytest.fixture(scope="session")
def made():
    made = synthetic(users=500, items=400, interactions=12_000, ties=3000, noise=0.15)
    extra = [("newcomer", made.events["item"][0]), (made.events["user"][0], "rarity")]
    extra = pd.DataFrame(extra, columns=["user", "item"]).assign(timestamp=1_704_067_200)
    return made._replace(events=pd.concat([made.events, extra], ignore_index=True))


@pytest.fixture(scope="session")
def found(made):
    return audit(Dataset(made.events, made.social))


@pytest.fixture(scope="session")
def attacked():
    """A log with a campaign, whose first account also has a friend and dislikes an item."""
    clean = synthetic(users=600, items=300, interactions=9000, ties=1500, noise=0)
    noisy = inject_noise(Dataset(clean.events), "push-popular", 0.08, seed=0)
    fake, events = noisy.fake_accounts[0], noisy.data.to_frame().assign(event="buy")
    dislike = events[events["user"] == fake].head(1).assign(item="item-000", event="dislike")
    tie = pd.DataFrame({"user": [clean.social["user"][0]], "friend": [fake]})
    social = pd.concat([clean.social, tie, tie.set_axis(["friend", "user"], axis=1)])
    items = pd.DataFrame({"item": events["item"].unique()})
    items["title"] = "The <i>tale</i> of " + items["item"]
    return noisy, Dataset(pd.concat([events, dislike]), social, items=items)


@pytest.fixture(scope="session")
def exposed(attacked):
    ridge = Ridge(validation=0, rank=16)
    return audit_with(attacked[1], [ridge.fit(attacked[1], defend=on) for on in (False, True)])
