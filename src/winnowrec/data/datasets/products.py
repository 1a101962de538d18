"""A made-up catalogue, whose categories are the communities of the made-up items."""

import numpy as np
import pandas as pd
import pyarrow as pa

_GOODS = {
    "Tea": ("Teapot", "Infuser", "Tea Caddy"),
    "Garden": ("Trowel", "Planter", "Watering Can"),
    "Cycling": ("Saddle", "Pannier", "Bell"),
    "Baking": ("Whisk", "Loaf Tin", "Rolling Pin"),
    "Camping": ("Tent", "Lantern", "Hammock"),
    "Drawing": ("Sketchbook", "Pencil Set", "Easel"),
    "Music": ("Ukulele", "Metronome", "Harmonica"),
    "Games": ("Chess Set", "Jigsaw", "Dominoes"),
    "Knitting": ("Yarn", "Needles", "Row Counter"),
    "Coffee": ("Grinder", "Kettle", "Mug"),
    "Running": ("Trainers", "Flask", "Head Torch"),
    "Pets": ("Collar", "Basket", "Feeder"),
    "Photography": ("Tripod", "Lens Cap", "Album"),
    "Woodwork": ("Chisel", "Mallet", "Clamp"),
    "Swimming": ("Goggles", "Towel", "Float"),
    "Stationery": ("Notebook", "Fountain Pen", "Diary"),
}
_STYLES = ("Classic", "Compact", "Deluxe", "Everyday", "Folding", "Heritage", "Mini", "Travel")
_COLOURS = ("Amber", "Black", "Blue", "Coral", "Green", "Grey", "Ivory", "Olive", "Plum", "Red")
_BRANDS = 3  # in each category
_SOLD_OUT = 0.02


def made_up_catalogue(
    ids: pa.Array, community: np.ndarray, rng: np.random.Generator
) -> pd.DataFrame:
    """A row for each id, with a title, category, brand, price and availability."""
    count, names = len(ids), list(_GOODS)
    kind, series = community % len(names), community // len(names)
    goods = np.array(list(_GOODS.values()))[kind, rng.integers(3, size=count)]
    words = zip(rng.choice(_STYLES, count), rng.choice(_COLOURS, count), goods, strict=True)
    brand = _BRANDS * community + rng.integers(_BRANDS, size=count)
    table = {
        "item": ids.to_pandas(),
        "title": [*map(" ".join, words)],
        "category": [names[k] + f" {n + 1}" * bool(n) for k, n in zip(kind, series, strict=True)],
        "brand": [f"brand-{number + 1:02}" for number in brand],
        "price": np.round(np.ceil(rng.lognormal(3, 0.7, count)) - 0.01, 2),
        "available": rng.random(count) >= _SOLD_OUT,
    }
    return pd.DataFrame(table).sort_values("item", ignore_index=True)
