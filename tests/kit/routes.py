"""A route whose versions are deployed services, and whose releases are taken through their steps by hand."""

import asyncio
import itertools
from collections import Counter

import httpx2

from kit.model import Server
from kit.project import ONE_REFUND
from kit.rollouts import look
from kit.service import QUICK, traffic
from seatrial.activities.connections import Connections
from seatrial.activities.rollout import stages
from seatrial.activities.rollout.stored import StoredRollout
from seatrial.activities.route import watching
from seatrial.activities.route.activities import RouteActivities
from seatrial.activities.route.stored import StoredRoute
from seatrial.activities.run.runner import EvaluationRunner
from seatrial.api.project.routes import LocalRoutes
from seatrial.api.rollout import intake
from seatrial.api.route.baselines import plan_attempts
from seatrial.api.route.candidates import Candidate
from seatrial.api.route.submitting import NewRelease
from seatrial.api.run import running
from seatrial.evidence.outcomes import RouteOutcome

ROLLOUT = {key: QUICK[key] for key in ("window", "cooldown", "router")} | {"stages": [50, 100]}
RELEASE = {"route": "support", "suite": ["first.yaml", "second.yaml"], "rollout": ROLLOUT}
_ids = itertools.count()


class Versions(Server):
    """Every version of a refunding agent, each at its own path. One whose name begins with `broken` only says so."""

    def __init__(self):
        super().__init__()
        self.played = Counter()
        self.slips = lambda version, asked: version.startswith("broken")
        self.pattern = self.url + "/{version}"

    def respond(self, request):
        version, asked = request.path.strip("/"), request.body
        self.played[version] += 1
        if not self.slips(version, asked):
            refund = {"order_id": "o1", "amount": 50, "key": "k"}
            headers = {"Authorization": f"Bearer {asked['run_token']}"}
            httpx2.post(f"{asked['tools_url']}/refund", json=refund, headers=headers, verify=False).raise_for_status()
        return {"text": "Your refund has been issued."}


def outcome(version, success=True, **more):
    return {"id": f"r{next(_ids)}", "version": version, "success": success, **more}


def route_traffic(control, candidate, weight, n=400, **fails):
    versions = {"control": control, "candidate": candidate}
    return [outcome(versions[each["arm"]], each["success"]) for each in traffic(weight, n, **fails)]


def write_suite(project, expect=ONE_REFUND):
    for name in ("first", "second"):
        project.scenario(name, request=f"This is my {name} request: please refund order o1.", expect=expect)


class Route:
    def __init__(self, project, versions, rollout=(), **file):
        self.project, self.versions = project, versions
        write_suite(project)
        project.write("seatrial.yaml", {"projects": {"default": {"versions": versions.pattern}}})
        self.write(rollout, **file)

    def write(self, rollout=(), **file):
        self.file = self.project.write("release.yaml", RELEASE | {"rollout": ROLLOUT | dict(rollout)} | file)

    @property
    def routes(self):
        return LocalRoutes(self.project.store, "operator")

    @property
    def stored(self):
        return StoredRoute.get(self.project.store, "support")

    @property
    def status(self):
        return self.routes.status("support")

    def states(self):
        return {each.candidate: each.state for each in reversed(self.status.releases)}

    def submit(self, name, control=None, *, again=False, operator=True, baseline=None):
        store = self.project.store
        candidate = Candidate.of(store, self.file, name)
        known = next(iter(StoredRoute.all(store)), None)
        live = control or known.live
        attempts = plan_attempts(candidate, live, baseline or (known.baseline if known else None), here=True)
        written, asked = candidate.written, candidate.submission(control, again=again)
        settings = written.with_definitions(store.project).rollout
        new = NewRelease(store, "support", asked, settings, written.directory, written.in_rollout, "ci", operator)
        return new.submit(attempts, running.IN_PROCESS)

    def call(self, activity, *arguments):
        async def call():
            async with Connections() as connections:
                activities = RouteActivities(self.project.store, EvaluationRunner(self.project.store, connections))
                return await getattr(activities, activity)("support", *arguments)

        return asyncio.run(call())

    def look(self):
        """Does what its watchdog and its workflow would."""
        watching.check(self.stored)
        return self.call("look_at_route")

    def advance(self, release):
        """Does what its workflow would, up to the first traffic. Returns its status."""
        while (step := self.call("advance_release", release)).evaluations:
            for work in step.evaluations:
                asyncio.run(running.run_evaluation(self.project.store, work.evaluation))
        if step.rollout_workflow:
            look(stages.admit(StoredRollout.get(self.project.store, release)))
        return self.routes.report("support", release)

    def begin(self, name, control=None, **options):
        return self.advance(self.submit(name, control, **options))

    def send(self, *outcomes):
        return intake.take_route_outcomes(self.project.store, "support", [RouteOutcome(**each) for each in outcomes])

    def serve_until_it_ends(self, **fails):
        while (status := self.status).candidate:
            self.send(*route_traffic(status.live, status.candidate, status.weight, **fails))
            look(self.stored.under_way)

    def release(self, name, control=None, **options):
        release = self.begin(name, control, **options).id
        self.serve_until_it_ends()
        return self.routes.report("support", release)
