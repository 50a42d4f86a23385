"""Finds the bans that apply to what an evaluation ran."""

from ..evidence.store.evaluations import Store
from ..evidence.store.rollout import bans
from .plan import AgentVersion, plan_of
from .rollout.stored import AdmissionEvidence, RolloutPlan


def bans_on(store: Store, evaluation: str, agent: AgentVersion) -> list[str]:
    """Returns a sentence for each banned version that is this agent."""
    found: dict[str, str] = {}
    for ban in bans.in_force(store):
        if ban.version not in found and _is_of(store, ban, evaluation, agent):
            lifting = f"which holds until an operator runs `seatrial rollout lift {ban.version}`"
            found[ban.version] = f"{ban.rollout}: {ban.reason}, {lifting}"
    return list(found.values())


def _is_of(store: Store, ban: bans.Ban, evaluation: str, agent: AgentVersion) -> bool:
    """The digest of the agent that admitted a version tells it under any name. Without one, only the name does."""
    if ban.version == evaluation:
        return True
    admitting = _admission_of(store, ban)
    if admitting is None:
        return ban.version == agent.name
    # Where the digest covers no code, as with an address, a candidate that is named after its evaluation is that build.
    covers_code = bool(agent.files or agent.pickled)
    if ban.version == admitting.evaluation and not covers_code:
        return False
    return admitting.agent == agent.digest and not _has_other_prompts(store, admitting.evaluation, agent)


def _has_other_prompts(store: Store, evaluation: str, agent: AgentVersion) -> bool:
    """The text files that an agent's code names are no part of its digest, and a fix is often in one of them."""
    return store.has(evaluation) and bool(plan_of(store, evaluation).agent.edited_data(agent))


def _admission_of(store: Store, ban: bans.Ban) -> AdmissionEvidence | None:
    if not store.can_open(ban.plan):
        return None
    plan = store.get(RolloutPlan, ban.plan)
    return plan.admitting if plan.policy.candidate == ban.version else None
