"""One call of `write_parquet` or the like: its arguments, and the run within a transaction."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, Self

from gpmr.api import arguments, running
from gpmr.api.engine import Engine
from gpmr.api.graph import Demand, Step
from gpmr.api.steps.joining import WriteStep
from gpmr.driver.run import Outcome, Run, StepResult
from gpmr.io.folders import transaction
from gpmr.io.fs import paths
from gpmr.model.errors import UsageError
from gpmr.model.plan import Write
from gpmr.model.sources import Layout, PairRows, Source
from gpmr.results import export
from gpmr.results.folders import places
from gpmr.results.folders.columns import Naming
from gpmr.results.folders.csv_files import CsvFiles
from gpmr.results.folders.files import FileFormat
from gpmr.results.folders.line_files import JsonLinesFiles, PlainTextFiles
from gpmr.results.folders.output import FolderOutput
from gpmr.results.folders.writer import FolderPlan
from gpmr.results.report import Report

_CODECS = {None: "", "gzip": "gz", "zstd": "zst", "bz2": "bz2", "xz": "xz"}


class FolderJob:
    """A step whose pairs are to be written. Choose the format by its method, and then `run`."""

    _format: FileFormat

    def __init__(
        self,
        step: Step,
        has_keys: bool,
        folder: Any,
        partition_by: Any,
        mode: str,
        *,
        names: Any = None,
        file_size: Any = None,
        **options: Any,
    ) -> None:
        self._step = step
        self._has_keys = has_keys
        self._folder = paths.path_of(folder, "the output must be the path or the URL of a folder")
        self._mode = mode
        self._file_size = arguments.size("file_size", file_size)
        self._options = running.options_of(**options)
        by = _names("partition_by", [partition_by] if type(partition_by) is str else partition_by)
        self._naming = Naming(by or (), _names("names", names))
        if self._naming.names is not None:
            self._naming.check_partitions(self._naming.names)

    def parquet(self, compression: Any) -> Self:
        from gpmr.io.write import parquet
        from gpmr.results.folders.parquet_files import ParquetFiles

        self._format = ParquetFiles(_one_of([*parquet.CODECS, None], compression))
        return self

    def jsonl(self, compression: Any) -> Self:
        self._format = JsonLinesFiles(_CODECS[_one_of(_CODECS, compression)], self._has_keys)
        return self

    def csv(self, compression: Any, *, escape_formulas: bool) -> Self:
        self._format = CsvFiles(_CODECS[_one_of(_CODECS, compression)], bool(escape_formulas))
        return self

    def text(self, compression: Any, delimiter: Any) -> Self:
        if delimiter is not None and not (delimiter and isinstance(delimiter, str)):
            raise UsageError(f"delimiter must be some text, not {delimiter!r}")
        codec = _CODECS[_one_of(_CODECS, compression)]
        self._format = PlainTextFiles(codec, delimiter, self._has_keys)
        return self

    def formatted(self, format: FileFormat) -> Self:
        self._format = format
        return self

    def run(self, engine: Engine | None) -> Report:
        """Run the job, commit its files, and return the report."""
        return running.execute(self._in_transaction, self._step, engine, self._options)[1]

    def _in_transaction(self, run: Run) -> Outcome:
        sources = [part for part in self._step.parts() if isinstance(part, Source)]
        with transaction.begin(
            self._folder,
            mode=self._mode,
            format=self._format.kind,
            partition_by=self._naming.partition_by,
            inputs=_files_of(sources),
            run_id=run.checkpoint_name,
            scratch=run.spill_dir,
        ) as begun:
            self._check_partitions()
            format = self._format.for_job(sources, begun.kept_schema)
            plan = FolderPlan(format, self._naming, begun.draft, begun.kept_schema, self._file_size)
            output = FolderOutput(self._folder, plan)
            accounts = WriteStep(self._step.as_inputs(), Write(output)).run(run, Demand())
            return run.conclude(accounts, partial(self._commit, output, begun))

    def _commit(
        self, output: FolderOutput, begun: transaction.Transaction, accounts: StepResult
    ) -> None:
        if not begun.is_committed:
            output.commit(begun, export.whole(accounts.computed)[1], self._layout)

    def _check_partitions(self) -> None:
        """Refuse a partition column before the job runs, if the types show that there is none."""
        if self._naming.partition_by and self._naming.names is None:
            layout = self._layout()
            if isinstance(layout, PairRows) and places.tells_all_places(layout):
                self._naming.check_partitions([p.name for p in places.possible_places(layout)])

    def _layout(self) -> Layout | None:
        return self._step.explain(Demand()).layout


def _files_of(sources: list[Source]) -> Iterator[str]:
    for source in sources:
        yield from paths.expand(source.input_names())


def _names(argument: str, given: Any) -> tuple[str, ...] | None:
    if given is None:
        return None
    names = tuple(given) if isinstance(given, Iterable) else (given,)
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise UsageError(f"{argument} must be different strings, not {given!r}")
    return names


def _one_of(known: Iterable[str | None], given: Any) -> Any:
    if given not in (choices := list(dict.fromkeys(known))):
        raise UsageError(f"compression is one of {', '.join(map(repr, choices))}, not {given!r}")
    return given
