"""Tells when an outside agent was kept from its model by a refusal that its journal does not hold.

Such an agent sends the proxy a key of its own, or goes around the proxy. Either way, it has not been tested.
"""

import re

from ...agent.accounts import NOT_THE_RUNS_KEY
from ...agent.providers import ACCOUNT_TROUBLE
from ...common.values import brief
from ...evidence.events import Call, EndCause, ModelTurn, Reply, UserTurn
from ...evidence.record import RunRecord
from ...gateway.refusal import Halt

REFUSED_KEY = re.compile(
    rf"{ACCOUNT_TROUBLE.pattern}|{NOT_THE_RUNS_KEY.partition(' ')[2]}"
    r"|\b(openai|anthropic|litellm)[\w.]*\.AuthenticationError|status_code: 40[12], model_name"
)
PROVIDER_TROUBLE = re.compile(
    r"\b(openai|anthropic|litellm)[\w.]*\.(PermissionDenied|RateLimit|InternalServer|Overloaded|APIConnection)Error"
    r"|google\.genai\.errors\.\w+: (40[13]|429|5\d\d)|status_code: (403|429|5\d\d), model_name"
)
"""An injected fault makes a client raise these too, so they count only where no call came through the proxy."""
ADVICE = "have it take its key and address from the environment, as from OPENAI_API_KEY and OPENAI_BASE_URL"


def require_a_working_key(run: RunRecord, crash: str | None, *, proxy_refused_a_key: bool) -> None:
    """Raises if the agent crashed or gave up over such a refusal. `crash` is what is known of its crash, if any."""
    used_the_proxy = bool(run.all(ModelTurn))
    if used_the_proxy and crash is None:
        return
    said = crash or "\n".join(reply.answer.text for reply in run.all(Reply))
    found = REFUSED_KEY.search(said) or (None if used_the_proxy else PROVIDER_TROUBLE.search(said))
    if found and not _was_told(run, found[0]):
        refusal = brief(said[found.start() :], 300)
        raise Halt(EndCause.PROVIDER, f"a model call with the agent's own key or address failed ({refusal}); {ADVICE}")
    if proxy_refused_a_key and not used_the_proxy and (crash or not run.calls):
        raise Halt(EndCause.HARNESS, f"{NOT_THE_RUNS_KEY}, and this run sent it another; {ADVICE}")


def _was_told(run: RunRecord, words: str) -> bool:
    """Whether a tool, the user or a fault gave the agent these words, so that what it made of them is its own doing."""
    heard = (event for event in run.events if isinstance(event, Call | UserTurn | ModelTurn))
    return any(words.strip("\\\"'") in event.model_dump_json() for event in heard)
