"""The `cbir` command. Exit codes: 0 for success, 1 for a failure, 2 for wrong usage."""

import atexit
import gc
import os
import signal
import sys
import threading
from contextlib import suppress
from typing import Annotated, Any

import typer

from cbir_dist.cli import audit, backup, duplicates, evaluate, index, items, reclaim, search, serve, status
from cbir_dist.cli.output import say
from cbir_dist.errors import CbirError, UsageError
from cbir_dist.vectors import deferred

app = typer.Typer(
    help="Find pictures by picture: the same scene, the source of a crop, copies.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (
    search.search,
    index.index,
    duplicates.duplicates,
    reclaim.reclaim,
    audit.audit,
    status.status,
    items.add,
    items.update,
    items.delete,
    items.items,
    items.export,
    index.remove,
    index.prune,
    index.rebuild,
    index.check,
    backup.backup,
    backup.restore,
    backup.drop_vectors,
    evaluate.evaluate,
    serve.serve,
):
    app.command()(_command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"cbir-dist {version('cbir-dist')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def _interrupt_again(unraisable: Any) -> None:
    """Python prints and drops an interrupt that arrives while a finalizer runs, as during an import."""
    if not isinstance(unraisable.exc_value, KeyboardInterrupt):
        return sys.__unraisablehook__(unraisable)
    timer = threading.Timer(0.01, os.kill, [os.getpid(), signal.SIGTERM])
    timer.daemon = True
    with suppress(RuntimeError):  # the process is ending anyway
        timer.start()


def main() -> None:
    # Imports make many lasting objects. Searching them for cycles would take a fifth of a cold search.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # Arrow's own allocator keeps a heap for each thread of Milvus Lite, and about 150 MB in them.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # stop as cleanly as for Ctrl-C
    sys.unraisablehook = _interrupt_again
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    deferred.enabled = sys.argv[1:2] == ["search"]
    try:
        app()
    except CbirError as error:
        say(f"Error: {error}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
