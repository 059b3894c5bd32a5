"""`gpmr matmul`: multiply two matrices."""

from __future__ import annotations

from typing import Any

import click
import numpy as np

import gpmr
from gpmr import apps
from gpmr.cli import options
from gpmr.cli.number_input import NumberInput, text_flags
from gpmr.io.fs.spill import SpillFile
from gpmr.io.write import atomic_output
from gpmr.io.write.row_batches import Numeral
from gpmr.model.sources import shown_path


@options.command(output="A .npy file, or tab-separated rows.")
@click.argument("a", help="The left matrix.")
@click.argument("b", help="The right matrix.")
@options.dtype
@options.number("--width", minimum=1, help="The columns of A, if it is raw binary.")
@text_flags
def matmul(job: options.JobOptions, a: str, b: str, **flags: Any) -> None:
    """Multiply two matrices."""
    numbers = NumberInput.from_flags(job, **flags)
    as_npy = (job.output or "").lower().endswith(".npy")
    with job.engine(writes_rows=not as_npy) as engine:
        left = numbers.matrix(a)
        right = numbers.matrix(b, rows=left.shape[1])
        if left.shape[1] != len(right):
            raise gpmr.InputError(
                f"cannot multiply {shown_path(a)} of shape {left.shape} "
                f"by {shown_path(b)} of shape {right.shape}; "
                "the first needs a column for each row of the second"
            )
        shape = (len(left), right.shape[1])
        # An empty product gives the type, and so the size, without any work.
        dtype = apps.matmul(left[:0], right[:, :0], engine=engine).dtype
        size = dtype.itemsize * shape[0] * shape[1]
        is_large = size > engine.memory // 4
        out = SpillFile(job.spill_dir).mapped(size).view(dtype).reshape(shape) if is_large else None
        product = apps.matmul(left, right, out=out, engine=engine)
    if job.output and as_npy:
        with atomic_output.opened(job.output, overwrite=job.overwrite) as stream:
            np.save(stream, product)
    else:
        job.show(
            [str(column + 1) for column in range(shape[1])],
            (tuple(map(Numeral, row)) for row in product),
        )
