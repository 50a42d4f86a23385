"""A label starts the path of a run's proxy address, and ties a refused key to the run that sent it.

Unlike the token it opens nothing, so a client may log the address.
"""

import re

from ...common.digests import digest

LABEL = re.compile(r"/run-[0-9a-f]{12}(?=/)")


def label_of(token: str) -> str:
    return f"/run-{digest(token)[:12]}"


def split_label(path: str) -> tuple[str, str]:
    """Returns a path's label, which is empty if it has none, and the rest."""
    found = LABEL.match(path)
    label = found[0] if found else ""
    return label, path.removeprefix(label)
