"""The plan of `sample`: a stage that draws by each record's place, after a node that has places."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from gpmr.api import graph
from gpmr.api.graph import Branch
from gpmr.io.text import placed
from gpmr.model import sampling, stages
from gpmr.model.stages import Stage
from gpmr.model.support.stable_hash import stable_hash


def sampled(branches: list[Branch], fraction: float, seed: int) -> Iterator[Branch]:
    """Yield each branch with a stage that samples it. No two such stages draw alike."""
    for number, branch in enumerate(branches):
        earlier = sum(stage.verb == stages.SAMPLE for stage in branch.stages)
        salt = stable_hash(f"{seed:x} {number} {earlier}")
        stage = Stage(stages.SAMPLE, partial(sampling.at_random, fraction, salt, earlier))
        yield (branch if earlier else _placed(branch)).then(stage)


def _placed(branch: Branch) -> Branch:
    """Return the same records from a node whose chunks have places, as those of any step do."""
    if type(branch.node) is not graph.Read:
        return branch
    if source := placed.lines_of(branch.node.source) or branch.node.source.placed():
        return Branch(graph.Read(source), branch.stages)
    stored = graph.Step(graph.inputs_of([branch], stages.KEYLESS))
    return Branch(stored, (stages.VALUES,))
