"""Precision against recall, as a picture file."""

from pathlib import Path

from cbir_dist.errors import CbirError, UsageError
from cbir_dist.evaluate.report import Report
from cbir_dist.text import printable

_FORMATS = (".png", ".svg", ".pdf")
_DASHES = {None: "-", "l1": "--", "l2": "-.", "linf": ":", "chi2": (0, (8, 2))}


def check_plot(path: Path) -> None:
    """Refuse now what would fail after minutes of scoring."""
    if path.suffix.lower() not in _FORMATS:
        raise UsageError(f"Cannot plot to {path}: end its name in one of {', '.join(_FORMATS)}.")
    if not path.parent.is_dir():
        raise UsageError(f"Cannot plot to {path}: there is no folder {path.parent}.")
    try:
        import matplotlib  # noqa: F401
    except ImportError:
        raise CbirError('Plots need matplotlib: run pip install ".[plot]" in a clone of cbir-dist.') from None


def write_plot(report: Report, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    colors: dict[str, str] = {}
    for row in report.rows:
        axes.plot(
            [point.recall for point in row.scores.curve],
            [point.precision for point in row.scores.curve],
            color=colors.setdefault(row.name, f"C{len(colors)}"),
            linestyle=_DASHES[row.distance],
            label=printable(row.title).replace("$", r"\$"),  # or a recipe's file name is read as a formula
        )
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.02))
    axes.set_title(f"{report.dataset}: {report.queries:,} queries in {report.images:,} pictures")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", frameon=False, fontsize="small")
    try:
        figure.savefig(path, dpi=120)
    except OSError as error:
        raise CbirError(f"Cannot write {path}: {error.strerror}.") from None
