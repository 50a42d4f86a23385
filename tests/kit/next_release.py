"""A copy of the source with the kinds of change that a later release may make."""

import shutil

from kit.project import ROOT
from seatrial.evidence.store.migrations import BESIDE, HEAD

OURS = HEAD.partition(BESIDE)[0]
NEXT = f"{int(OURS) + 1:04}"
REVISION = f"{NEXT}{BESIDE}{OURS}"
MIGRATION = f"""
from alembic import op
from sqlalchemy import Column, String

revision = "{REVISION}"
down_revision = "{HEAD}"


def upgrade():
    op.add_column("rollouts", Column("region", String))
    op.add_column("outcomes", Column("region", String))
    op.create_table("regions", Column("name", String, primary_key=True))
"""
FIRST_STEP = "        stages = asyncio.create_task("
NEW_STEP = '        if workflow.patched("next"):\n            await workflow.sleep(0.01)\n'
EDITS = (
    ("evidence/store/migrations/__init__.py", f'HEAD = "{HEAD}"', f'HEAD = "{REVISION}"'),
    ("evaluators/rollout/state.py", "    pauses: int = 0\n", '    region: str = "north"\n    pauses: int = 0\n'),
    ("workflows/rollout.py", FIRST_STEP, NEW_STEP + FIRST_STEP),
)


def next_release(folder):
    """Returns the variables with which a command runs it."""
    package = folder / "seatrial"
    for source in ROOT.glob("*/__init__.py"):
        shutil.copytree(source.parent, package / source.parent.name)
    for source in ROOT.glob("*.py"):
        shutil.copy2(source, package)
    (package / f"evidence/store/migrations/versions/r{NEXT}_regions.py").write_text(MIGRATION)
    for name, old, new in EDITS:
        text = (package / name).read_text()
        assert text.count(old) == 1, name
        (package / name).write_text(text.replace(old, new))
    return {"PYTHONPATH": str(folder)}
