"""An evaluation's pages as one file, with nothing to fetch."""

import heapq
from collections.abc import Iterator

from ...api.run.evaluation import Evaluation
from ...evaluators.release.comparison import Comparison
from ...evidence.verdicts import Verdict
from .evaluation_pages import evaluation_page, run_page
from .pages import Pages

RUNS = 300
"""The most runs that it holds, those that did not pass first."""


def one_file(evaluation: Evaluation, comparison: Comparison | None = None) -> Iterator[str]:
    kept = [run.id for run in heapq.nsmallest(RUNS, evaluation.runs(), key=lambda run: run.verdict is Verdict.PASS)]
    pages = Pages(evaluation.store, embedded=frozenset(kept))
    shown = {"paired": comparison, "gate": None, "title": "Against the baseline", "sides": None}
    compared = [pages.section("comparison", **shown)] if comparison else []
    yield pages.whole(evaluation_page(pages, evaluation), *compared, *(run_page(pages, run).content for run in kept))
