"""Splitting users between the main model and one on trial."""

import hashlib
from pathlib import Path
from typing import NamedTuple, Self

from winnowrec.core.errors import SettingsError
from winnowrec.data.ids import whole_spelling


class Trial(NamedTuple):
    path: Path
    share: float

    @classmethod
    def parse(cls, text: str) -> Self:
        path, _, share = text.rpartition("=")
        try:
            trial = cls(Path(path), float(share.removesuffix("%")) / (100 if "%" in share else 1))
        except ValueError:
            trial = None
        if not path or trial is None or not 0 < trial.share < 1:
            raise SettingsError(
                f"--trial takes a model file and a share between 0 and 1, as in new.winnow=0.1, "
                f"not {text!r}."
            )
        return trial

    @property
    def name(self) -> str:
        """Results are kept by this, so another file name or share starts them afresh."""
        return f"{self.path.name}={self.share:g}"

    def holds(self, user: object) -> bool:
        """Whether the user gets the model on trial. It is the same on every server and day."""
        text = f"{self.path.name}\0{whole_spelling(str(user))}".encode(errors="surrogatepass")
        return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest()) < self.share * 2**64
