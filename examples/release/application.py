"""All that an application needs: which version serves a conversation, and how it went. It takes an `outcomes` token.

The file `live-version` starts with the version that is live, and belongs on a volume that outlasts the process.
While Seatrial cannot be asked, every conversation goes to the version in that file.
"""

import os
from pathlib import Path

import httpx2
from openfeature import api
from openfeature.contrib.provider.ofrep import OFREPProvider
from openfeature.evaluation_context import EvaluationContext

SERVER, LIVE = os.environ["SEATRIAL_SERVER"], Path("live-version")
HEADERS = {"Authorization": f"Bearer {os.environ['SEATRIAL_TOKEN']}"}
api.set_provider(OFREPProvider(SERVER, headers_factory=lambda: HEADERS, timeout=1))


def version_for(conversation: str) -> str:
    flag = api.get_client().get_string_details("support", LIVE.read_text().strip(), EvaluationContext(conversation))
    if flag.flag_metadata.get("live") not in (None, LIVE.read_text().strip()):
        LIVE.write_text(str(flag.flag_metadata["live"]))
    return flag.value


def report(**outcome: object) -> None:
    """Takes `id`, `version` and `success`. Call it from a background job, which may safely send it again."""
    httpx2.post(f"{SERVER}/v1/routes/support/outcomes", json=[outcome], headers=HEADERS).raise_for_status()
