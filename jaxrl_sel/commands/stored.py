"""The commands on stored results: `merge`, `plot` and `show`."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from typer import echo

from jaxrl_sel._util.checks import one_of
from jaxrl_sel.commands import reports
from jaxrl_sel.commands.printing import say
from jaxrl_sel.commands.replacing import COMMAND, FIGURE, Replacement
from jaxrl_sel.results import Study, folders, merging
from jaxrl_sel.results.manifests import Manifest
from jaxrl_sel.results.tables import Printed

_FORMATS: dict[str, Callable[[Printed], str]] = {
    "text": "{}\n".format,
    "csv": Printed.to_csv,
    "markdown": Printed.to_markdown,
    "latex": Printed.to_latex,
}


def merge(paths: Sequence[Path], out: Path | None, *, overwrite: bool) -> None:
    beside = len(paths) == 1 and folders.shards_in(paths[0])
    if overwrite and not (out or beside):
        raise ValueError("--overwrite needs --out here, or else the results go to a new folder")
    parts = folders.to_merge(paths)
    merged = {name: merging.merge(files) for name, files in parts.items()}
    folder = out or (paths[0] if beside else folders.unused(reports.RESULTS))
    in_order = sorted(merged.items(), key=lambda pair: pair[1].shown.get("place", 0))
    sources = {file.resolve() for files in parts.values() for file in files}
    target = Replacement(folder, [name for name, _ in in_order], overwrite=overwrite)
    target.check_merge()
    target.begin(merged=True, keep=sources)
    reports.write(target, in_order)


def plot(
    paths: Sequence[Path],
    out: Path | None,
    against: str | None,
    relative_to: str | None,
    *,
    pooled: bool | None,
    overwrite: bool,
    **options: Any,
) -> None:
    from jaxrl_sel.results import figures  # matplotlib takes a while to import

    study, files = Study.load(*paths), folders.results_files(paths)
    beside = files[0].with_name(FIGURE) if len(files) > 1 else files[0].with_suffix(".png")
    named, out = out is not None, out or (beside if overwrite else folders.unused(beside))
    one_of("figure format", out.suffix.lower(), (".png", ".pdf", ".svg"))
    folders.prepare(out.parent, [out.name], overwrite=overwrite)
    if against is None:
        figure = _as_shown(study, pooled, relative_to).plot(pooled=False, **options)
    else:
        figure, (ax,) = figures.panels(1)
        study.scaling(against, _regret(options["metric"])).plot(ax)
    if not named and out.name == FIGURE and COMMAND in (manifest := Manifest(out.parent)).records:
        manifest.write(COMMAND, {FIGURE: partial(reports.save, figure)})  # `run` may redraw it
    else:
        reports.save(figure, out)
    say(f"Wrote {out}")


def show(
    paths: Sequence[Path],
    metric: str | None,
    compare: str | None,
    against: str | None,
    relative_to: str | None,
    form: str,
    *,
    pooled: bool | None,
    curves: bool,
    details: bool,
) -> None:
    as_text = _FORMATS[one_of("format", form, _FORMATS)]
    study, tables = Study.load(*paths), list[Printed]()
    if against is not None:
        tables.append(study.scaling(against, _regret(metric)))
    shown = _as_shown(study, pooled, relative_to)
    for results in shown.values():
        if compare is not None:
            best = compare == "best" and compare not in results.agents
            tables.append(results.compare(None if best else compare, metric))
        if curves:
            tables.append(results.table(metric))
    for table in tables or [results.summary(metric) for results in shown.values()]:
        echo(as_text(table))
    for results in shown.values() if details else ():
        echo(f"{results.details()}\n")


def _as_shown(study: Study, pooled: bool | None, relative_to: str | None) -> Study:
    """`study`, or its pooled results alone if they are asked for or it is large."""
    if pooled is None:
        pooled = relative_to is not None or study.is_large
    return Study({"pooled": study.pooled(relative_to)}) if pooled else study


def _regret(metric: str | None) -> str:
    return "regret" if metric is None else metric
