"""A report, its findings and its tables."""

from __future__ import annotations

import dataclasses
import functools
import html
import json
import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from ._command import run

if TYPE_CHECKING:
    import pandas
    import pyarrow

StrPath = str | os.PathLike[str]
HostCause = Literal["cpu_contention", "cpu_throttled", "io", "gc", "data_loader", "own_code", "unknown"]


@dataclasses.dataclass(frozen=True)
class Finding:
    """The commonest fields of the JSON's `findings[]`. `finding["chain"]` gives any of them."""

    id: str
    cause: Literal["arrival_jitter", "network_jitter", "clock_error", "hang"]
    kind: str
    confidence: Literal["proven", "likely"]
    ranks: list[int]
    origin: Literal["host", "gpu", "unknown"] | None
    host_cause: HostCause | None
    group: str | None
    step: int | None
    phase: str | None
    size_ns: int
    wait_ns: int
    lost_share: float | None
    summary: str
    advice: str
    context: list[str]
    json: Mapping[str, Any] = dataclasses.field(repr=False)

    def __getitem__(self, key: str) -> Any:
        return self.json[key]


def _finding(fields: Mapping[str, Any]) -> Finding:
    named = {field.name: fields[field.name] for field in dataclasses.fields(Finding) if field.name != "json"}
    return Finding(**named, json=fields)


class Report:
    """Made by `report`. The tables, the text and the page each read the traces again, when first asked for."""

    def __init__(self, paths: Sequence[str], selection: Sequence[str], options: Sequence[str], job: str | None) -> None:
        self._options = list(options)
        self._selection = [*paths, *selection]
        chosen = [f"--job={job}"] if job is not None else []
        self.json: Mapping[str, Any] = json.loads(run(["report", *self._selection, *chosen, *options, "--format=json"]))
        self.job: Mapping[str, Any] = self.json["job"]
        self.findings: list[Finding] = [_finding(fields) for fields in self.json["findings"]]
        self.warnings: list[str] = self.json["warnings"]
        self._selection.append(f"--job={self.job['id']}")  # a newer one may join the folder

    def table(self, name: Literal["operations", "ranks", "links"]) -> pyarrow.Table:
        """As `export --format parquet` writes it."""
        try:
            import pyarrow.parquet
        except ImportError as error:
            raise ImportError("tables need pandas and pyarrow: pip install pandas pyarrow") from error
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "table.parquet")
            run(["export", *self._selection, "--format=parquet", f"--table={name}", f"--output={path}"])
            return pyarrow.parquet.read_table(path)

    def _frame(self, name: Literal["operations", "ranks", "links"]) -> pandas.DataFrame:
        table = self.table(name)
        import pandas
        import pyarrow

        # Otherwise a column of nanoseconds with one gap would become floats.
        frame: pandas.DataFrame = table.to_pandas(types_mapper={pyarrow.int64(): pandas.Int64Dtype()}.get)
        return frame

    @functools.cached_property
    def operations(self) -> pandas.DataFrame:
        """A row for each rank and operation."""
        return self._frame("operations")

    @functools.cached_property
    def ranks(self) -> pandas.DataFrame:
        return self._frame("ranks")

    @functools.cached_property
    def links(self) -> pandas.DataFrame:
        return self._frame("links")

    @functools.cached_property
    def text(self) -> str:
        return run(["report", *self._selection, *self._options, "--format=text"]).decode()

    @functools.cached_property
    def html(self) -> str:
        """The page, which needs no other file."""
        return run(["report", *self._selection, *self._options, "--format=html"]).decode()

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<nccl_skew.Report of job {self.job['id']!r}: {self.job['ranks']} ranks, {len(self.findings)} findings>"

    def _repr_html_(self) -> str:
        """In a frame of its own, so that its scripts and the notebook cannot reach each other."""
        style = "width: 100%; height: 720px; border: 0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'


def _options(**values: str | float | None) -> list[str]:
    return [f"--{name.replace('_', '-')}={value}" for name, value in values.items() if value is not None]


def _time(value: str | float | None) -> str | None:
    return value if value is None or isinstance(value, str) else f"{value:.9f}s"


def report(
    path: StrPath | Iterable[StrPath],
    *,
    job: str | None = None,
    start: str | float | None = None,
    end: str | float | None = None,
    ranks: str | Iterable[int] | None = None,
    comm: str | None = None,
    baseline: StrPath | None = None,
    gpu_hour_price: float | None = None,
) -> Report:
    """Analyses traces, as `nccl-skew report` does. A time is seconds from the job's start, or text such as "90s".

    Raises Error if they cannot be read.
    """
    paths = [path] if isinstance(path, str | os.PathLike) else path
    listed = ranks if ranks is None or isinstance(ranks, str) else ",".join(map(str, ranks))
    if listed == "":
        raise ValueError("ranks is empty")
    return Report(
        [_absolute(one) for one in paths],
        _options(**{"from": _time(start)}, to=_time(end), ranks=listed, comm=comm),
        _options(baseline=_absolute(baseline) if baseline else None, gpu_hour_price=gpu_hour_price),
        job,
    )


def _absolute(path: StrPath) -> str:
    """So that it is no option, and outlasts a change of folder."""
    return str(Path(path).expanduser().absolute())
