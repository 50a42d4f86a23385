"""Agents that follow tau-bench's airline log, as scripts. They are made from the log itself, and not from a draft."""

import json
from collections import Counter

from kit.project import DATA

LOG = DATA / "tau-bench" / "gpt-4o-airline.json"
WRITES = ("book_", "cancel_", "send_", "transfer_", "update_")


def conversations():
    """The steps of each conversation, by the id that its scenario gets. A call's step also says whether it worked."""
    found = {}
    for record in json.loads(LOG.read_text()):
        steps, messages = [], record["traj"]
        for place, message in enumerate(messages):
            if message["role"] != "assistant":
                continue
            if message.get("tool_calls"):
                [function] = [call["function"] for call in message["tool_calls"]]
                worked = not messages[place + 1]["content"].startswith("Error")
                steps.append({"call": function["name"], "args": json.loads(function["arguments"]), "worked": worked})
            else:
                steps.append({"say": message["content"]})
        if "call" in steps[-1]:
            steps.append({"say": ""})
        task, trial = record["task_id"], record["trial"] + 1
        found[str(task) if trial == 1 else f"{task}.{trial}"] = steps
    return found


def is_write(step):
    return step.get("call", "").startswith(WRITES)


def is_read(step):
    return "call" in step and not is_write(step)


def writes_in(steps):
    """The places of the writes that worked."""
    return [place for place, step in enumerate(steps) if is_write(step) and step["worked"]]


def without_a_write(steps):
    """Gives a script for each write that worked, which leaves that one out."""
    return [steps[:place] + steps[place + 1 :] for place in writes_in(steps)]


def with_a_changed_write(steps):
    """Gives a script for each write that worked, with one value changed. A hand-off has only its summary to change."""
    scripts = []
    for place in writes_in(steps):
        step = steps[place]
        names = [name for name, value in step["args"].items() if name != "summary" and isinstance(value, str | int)]
        if names:
            name = names[place % len(names)]
            value = step["args"][name]
            args = step["args"] | {name: value + "X" if isinstance(value, str) else value + 1}
            scripts.append([*steps[:place], step | {"args": args}, *steps[place + 1 :]])
    return scripts


def verdicts(project, folder, scripts):
    """Plays each scenario of the suite in `suite` with each of its scripts, and counts the verdicts."""
    for name, versions in scripts.items():
        for number, steps in enumerate(versions):
            script = [{key: value for key, value in step.items() if key != "worked"} for step in steps]
            scenario = {"id": f"{name}-{number}", "extends": f"../suite/scenarios/{name}.yaml", "script": script}
            project.write(f"{folder}/{name}-{number}.json", json.dumps(scenario))
    return Counter(run.verdict.value for run in project.run(folder).runs())
