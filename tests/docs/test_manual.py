"""The manual, run as it is written."""

import re

import pytest

from kit import gym, reference
from kit.project import ROOT, until
from seatrial.api import formats
from seatrial.api.temporal.embedded import free_port

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
LEFT_OUT = "…"
VARIES = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d|\b\d+(\.\d+)?[smh]( \d+[sm])?\b"
"""Times and durations."""
ADVICE = "After an error, look before you book again."


def lines_of(text):
    return [" ".join(re.sub(VARIES, "TIME", line).split()) for line in text.splitlines() if line.strip()]


def shows(quoted, output):
    """Whether these are all the lines of an output, but for those that a line with only an ellipsis stands for."""
    pattern = "".join(r"(.*\n)*" if line == LEFT_OUT else re.escape(line) + r"\n" for line in lines_of(quoted))
    return bool(re.fullmatch(pattern, "".join(f"{line}\n" for line in lines_of(output))))


def set_up_the_gym(project, model, monkeypatch):
    """Its model retries blindly, until the editor has added the README's advice to the agent's prompt."""
    gym.set_up(project.path)
    model.think = lambda messages: gym.careful(messages) if ADVICE in messages[0].text else gym.blind(messages)
    project.write("edit.sed", f's/f"It is /f"{ADVICE} It is /\n')
    monkeypatch.setenv("EDITOR", "sed -i.old -f edit.sed")


def test_a_part_of_a_line_is_not_taken_for_the_output():
    quotes = ["one\ntwo words", "…\ntwo words", "two words", "one\ntwo", "two words\n…\none"]
    assert [shows(quoted, "one\ntwo  words\n") for quoted in quotes] == [True, True, False, False, False]


@pytest.mark.docs
@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```console" in page.read_text()], ids=lambda page: page.stem
)
def test_a_pages_commands_do_what_it_says(project, page, monkeypatch, request):
    monkeypatch.setenv("LOGNAME", "operator")
    monkeypatch.delenv("COLUMNS", raising=False)
    text = page.read_text().replace("8400", str(free_port()))
    if "$ seatrial init --from-agent" in text:
        set_up_the_gym(project, request.getfixturevalue("model"), monkeypatch)
    for kind, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if named := re.match(r"# (\S+\.\w+)\n", block):
            project.write(named[1], block)
        for step in re.split(r"^\$ ", block, flags=re.M)[1:] if kind == "console" else ():
            command, _, quoted = step.partition("\n")
            if command.startswith("export "):
                variables = project.finish(project.start("-ec", f"{command}; env", command="bash"))
                for name in re.findall(r"\b([A-Z_]+)=", command):
                    monkeypatch.setenv(name, re.search(f"^{name}=(.+)", variables, re.M)[1])
                continue
            process = project.start("-c", command.removesuffix("&"), command="bash")
            if command.endswith("&"):
                until(lambda process=process: "Serving" in process.errors())
                continue
            output = project.finish(process, int(command.partition("# exits ")[2] or 0)) or process.errors()
            assert not quoted.strip() or shows(quoted, output), f"{command}\n{output}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_pages_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / (path or page.name)
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-").lower() for heading in headings]


def test_the_reference_pages_are_what_the_code_says():
    assert {path: path.read_text() for path in reference.FOLDER.iterdir()} == reference.pages(), "run `make reference`"


def test_an_editor_is_given_the_words_of_the_reference():
    described = formats.schema("scenario")["$defs"]["Claim"]["properties"]["denies"]["description"]
    assert described in (reference.FOLDER / "scenario.md").read_text()
