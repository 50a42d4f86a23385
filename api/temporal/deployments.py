"""Says which build a worker is, and lets workers of two releases share their queues.

Workers name their Worker Deployment and build, but Temporal does not route by them. This is the mode that its API
recommends for rolling upgrades. With versioned routing only the current build gets tasks, so a rollout would have no
worker from the moment when that build's last one stopped until somebody had made another build current.
"""

import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path

from temporalio.common import WorkerDeploymentVersion
from temporalio.worker import WorkerDeploymentConfig
from temporalio.workflow import NondeterminismError

from ...evidence.store.evaluations import Store

PACKAGE = Path(__file__).parents[2]

ENDS_A_WORKFLOW = (NondeterminismError,)
"""A history that a later release wrote may not replay here, and Temporal would retry it for as long as that is so.

The workflow fails instead, and is started again from the store like any that was lost.
"""


def deployment_of(store: Store) -> WorkerDeploymentConfig:
    return WorkerDeploymentConfig(WorkerDeploymentVersion(store.shared_queue, build_id()), use_worker_versioning=False)


@cache
def build_id() -> str:
    """Returns the version with a digest of the source, since builds from a checkout share their version."""
    source = hashlib.sha256()
    for package in sorted(PACKAGE.glob("*/__init__.py")):
        for file in sorted(package.parent.rglob("*.py"), key=str):
            source.update(file.read_bytes())
    return f"{version('seatrial')}-{source.hexdigest()[:12]}"
