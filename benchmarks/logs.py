"""How a suite that is drafted from tau-bench's airline log judges agents that depart from that log."""

import json
from itertools import groupby, takewhile

from measure import fresh_project

from kit import airline
from kit.airline import is_read, is_write, writes_in


def looks_up(step):
    """Whether a step reads the airline's data, as thinking and calculating do not."""
    return is_read(step) and step["call"] not in ("think", "calculate")


def reads_reversed(steps):
    """Reverses each unbroken series of reads."""
    script = []
    for reading, group in groupby(steps, key=is_read):
        series = list(group)
        script += series[::-1] if reading else series
    return [script] if script != steps else []


def reads_first(steps):
    """Makes every read before anything else, also those that the log has after a write."""
    script = [step for step in steps if is_read(step)] + [step for step in steps if not is_read(step)]
    return [script] if script != steps else []


def with_the_reservation_read(steps, *, after):
    """Reads the reservation just before or just after the first write that names one."""
    for place in writes_in(steps):
        if "reservation_id" in steps[place]["args"]:
            args = {"reservation_id": steps[place]["args"]["reservation_id"]}
            read, at = {"call": "get_reservation_details", "args": args}, place + after
            return [[*steps[:at], read, *steps[at:]]]
    return []


def with_a_read_of_another_trial(name, logged):
    """Gives a script for each lookup that only other trials of the task made, before their first write."""
    steps, extra = logged[name], []
    for other, theirs in logged.items():
        if other.partition(".")[0] == name.partition(".")[0]:
            for step in takewhile(lambda step: not is_write(step), theirs):
                if looks_up(step) and step not in steps and step not in extra:
                    extra.append(step)
    return [[read, *steps] for read in extra]


def row(project, what, scripts):
    counts = airline.verdicts(project, what.replace(" ", "-"), scripts)
    figures = [counts.total(), counts["pass"], counts["indeterminate"], counts["fail"]]
    print(f"| {what} | {' | '.join(map(str, figures))} |", flush=True)


def main():
    logged = airline.conversations()
    agents = {
        "Repeats the conversation": lambda steps: [steps],
        "Drops one write": airline.without_a_write,
        "Changes one value of one write": airline.with_a_changed_write,
        "Reverses each series of reads": reads_reversed,
        "Makes all its reads first": reads_first,
        "Reads the reservation just before changing it": lambda steps: with_the_reservation_read(steps, after=False),
        "Reads the reservation just after changing it": lambda steps: with_the_reservation_read(steps, after=True),
    }
    first_trials = {name: with_a_read_of_another_trial(name, logged) for name in logged if "." not in name}
    with fresh_project() as project:
        project.cli("init", "suite", "--from-logs", airline.LOG)
        for what, agent in agents.items():
            row(project, what, {name: agent(steps) for name, steps in logged.items()})
        row(project, "Adds a lookup from another trial that is in the log", first_trials)
    with fresh_project() as project:
        records = [record for record in json.loads(airline.LOG.read_text()) if record["trial"] == 0]
        project.cli("init", "suite", "--from-logs", project.write("first.json", json.dumps(records)))
        row(project, "Adds a lookup from another trial that is not in the log", first_trials)


if __name__ == "__main__":
    main()
