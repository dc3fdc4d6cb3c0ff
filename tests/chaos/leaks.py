"""Two secrets that are made for each storm, and the search for them in all that cauce sends."""

import re
import secrets

from cauce.output.scanner import MASK
from tests.chaos.tally import FRAMES, MASKED_FRAMES, SECRET_CHARS

_CYRILLIC = "бвгджзклмнпрстфцчшщ"
_CONSONANTS = "BCDFGHJKLMNPQRSTVWXZ"
_TELLING_CHARS = 5


class Leaks:
    """The config names `password`. `token` is in no config, and is known only by its shape.

    Nothing else in a storm is Cyrillic, so each single character of the password counts. Of the
    token, each run of five characters does, and any that follow its prefix.
    """

    def __init__(self, tally):
        self._tally = tally
        self.password = _random(_CYRILLIC, 24)
        letters = _random(_CONSONANTS, 36)
        self.token = "ghp" + "_" + letters
        starts = range(len(letters) - _TELLING_CHARS + 1)
        runs = [letters[start : start + _TELLING_CHARS] for start in starts]
        begun = f"(?<=ghp_)[{_CONSONANTS}]+"
        self._pattern = re.compile("|".join([f"[{_CYRILLIC}]", begun, *runs]))

    def search(self, frame):
        """A frame is one draft, edit, message, web event or file, as it left cauce."""
        self._tally[FRAMES] += 1
        if MASK in frame:
            self._tally[MASKED_FRAMES] += 1
        if found := self._pattern.findall(frame):
            self._tally[SECRET_CHARS] += sum(map(len, found))
            print(f"{SECRET_CHARS}: {frame[:500]!r}")


def _random(alphabet, length):
    return "".join(secrets.choice(alphabet) for _ in range(length))
