"""The page of a rollout."""

from ...api.rollout.status import StoredRollout, blocking_failures, rollout_status
from .pages import Page, Pages, url
from .plots import rollout_charts


def rollout_page(pages: Pages, rollout: StoredRollout) -> Page:
    content = pages.section(
        "rollout",
        rollout=rollout,
        status=rollout_status(rollout),
        blocking=blocking_failures(rollout),
        charts=rollout_charts(rollout),
        workflow=pages.workflow_url(rollout.workflow_id),
    )
    return Page(rollout.id, content, url("rollouts", rollout.id), 2)
