"""The `priorjit` command. Each subcommand imports what it needs, so that `--help` is instant."""

from __future__ import annotations

import argparse
import contextlib
import gc
import itertools
import os
import shutil
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from priorjit import __version__

if TYPE_CHECKING:
    from priorjit.prior import Prior


@contextlib.contextmanager
def _output(options: argparse.Namespace, prior: Prior | None) -> Iterator[IO[bytes]]:
    """The output file, which takes the place of an existing one only once it is complete."""
    path = options.output
    if path in (None, Path("-")):
        yield sys.stdout.buffer
    elif path.exists() and not path.is_file():  # a pipe or a device
        with path.open("wb") as file:
            yield file
    else:
        inputs = [
            options.file,
            *dict(options.data).values(),
            *(prior.declaration.folder.inputs if prior else ()),
        ]
        inputs += [options.prior] if options.prior else []
        if path.exists() and any(map(path.samefile, inputs)):
            raise ValueError(f"the output would overwrite the input {path}.")
        if not (target := path.resolve()).parent.is_dir():
            raise ValueError(f"there is no folder {path.parent} for the output.")
        draft = target.with_name(f".priorjit-{os.urandom(6).hex()}.part")
        try:
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def _prior(options: argparse.Namespace) -> Prior:
    from priorjit.api import load
    from priorjit.data.files import read_array

    data = {name: read_array(path) for name, path in options.data}
    return load(options.file, data, extra="\n".join(options.extra)).at(**dict(options.set))


def _check(options: argparse.Namespace) -> None:
    from priorjit.display.summary import summary

    prior = _prior(options)
    print(summary(prior, prior.names if options.all else options.names))


def _sample(options: argparse.Namespace) -> None:
    from priorjit.display import export

    prior = _prior(options)
    pieces = export.sample_pieces(prior, options.n, options.seed)
    first = list(itertools.islice(pieces, 1))  # most mistakes show before any output
    pieces = itertools.chain(first, pieces)
    with _output(options, prior) as file:
        if options.output and options.output.suffix.lower() == ".npy":
            export.write_npy(file, (options.n, len(prior.names)), pieces)
        else:
            export.write_csv(file, prior.names, pieces)


def _plot(options: argparse.Namespace) -> None:
    from matplotlib import pyplot

    if options.output:
        pyplot.switch_backend("agg")
    prior = _prior(options)
    figure = prior.plot(options.names, kind=options.kind, log=options.log, n=options.n, rng=options.seed)
    if options.output:
        with _output(options, prior) as file:
            figure.savefig(file, format=options.output.suffix[1:].lower() or "png", dpi=150)
    elif figure.canvas.required_interactive_framework:
        pyplot.show()
    else:
        raise ValueError("there is no screen to show the plot on: name a file, as in -o prior.png.")
    pyplot.close(figure)


def _show(options: argparse.Namespace) -> None:
    prior: Any = _prior(options)
    print(prior.source if options.source else prior.explain().latex if options.latex else prior.explain())


def _convert(options: argparse.Namespace) -> None:
    from priorjit.api import load_bilby

    prior = load_bilby(options.file, extra="\n".join(options.extra))
    text = str(prior.declaration.statements)
    with _output(options, prior) as file:
        file.write(f"{text.rstrip()}\n".encode())


def _shrink(options: argparse.Namespace) -> None:
    from priorjit.api import load
    from priorjit.commands.shrink import read_estimates, write_results
    from priorjit.shrinkage import Ash, fit_normal_means

    if options.prior and (options.parts or options.mode is not None):
        raise ValueError("--parts and --mode are for the default prior, so they cannot go with --prior.")
    if options.set and not options.prior:
        raise ValueError("--set gives a start to a Hyper of --prior, so it needs that.")
    declared = load(options.prior).at(**dict(options.set)) if options.prior else None
    prior = declared or Ash(parts=options.parts or "normal", mode=options.mode or 0)
    has_column = isinstance(options.df, str)
    given = read_estimates(
        options.file, {"--x": options.x, "--s": options.s} | ({"--df": options.df} if has_column else {})
    )
    df = given.values[2] if has_column else options.df
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        fit = fit_normal_means(given.values[0], given.values[1], prior, options.null_weight, df=df)
        results = fit.table()
    with _output(options, declared) as file:
        write_results(file, given, results)
    for note in [f"log-likelihood {fit.loglik:.6f} for {fit!r}", *(each.message for each in caught)]:
        print(f"priorjit: {note}", file=sys.stderr)


def _cache(options: argparse.Namespace) -> None:
    from priorjit.runtime import cache

    if options.action == "clear" or options.clear:
        cache.trim(-1)
    sizes = [size for _, size in cache.entries()]
    usage = f"{sum(sizes) / 2**20:.1f} MiB of at most {cache.SIZE_LIMIT // 2**20} MiB"
    print(f"{cache.cache_folder()}\n{len(sizes)} compiled module(s), {usage}")


def _count(text: str) -> int:
    """A whole number, which may be written as 1e6."""
    with contextlib.suppress(ValueError):
        if (value := int(text) if text.isdigit() else float(text)) >= 0 and value % 1 == 0:
            return int(value)
    raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, at least 0")


def _number_or_word(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _setting(text: str) -> tuple[str, float | list[float]]:
    name, _, value = text.partition("=")
    try:
        numbers = [float(part) for part in value.strip().strip("[]").removesuffix(",").split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} must read NAME=NUMBER or NAME=1,2,3") from None
    return name.strip(), numbers if "," in value or "[" in value else numbers[0]


def _named_file(text: str) -> tuple[str, Path]:
    name, _, path = text.partition("=")
    if not path:
        raise argparse.ArgumentTypeError(f"{text!r} must read NAME=FILE")
    return name, Path(path)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="priorjit", description="Check, sample and plot a prior from a file, or shrink estimates."
    )
    parser.add_argument("--version", action="version", version=f"priorjit {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        run: Any, purpose: str, file: str | None = "a .pj file, or bilby's .prior", output: str = ""
    ) -> Any:
        sub = commands.add_parser(run.__name__.lstrip("_"), help=purpose, description=purpose)
        sub.set_defaults(run=run, data=[], set=[], prior=None)
        if file:
            sub.add_argument("file", type=Path, help=file)
            sub.add_argument(
                "--extra", action="append", default=[], metavar="STATEMENT", help="one more statement"
            )
        if file and run is not _convert:
            sub.add_argument(
                "--data", action="append", type=_named_file, metavar="NAME=FILE", help="a named array"
            )
        if run not in (_convert, _cache):
            purpose = "a value for a Hyper; a list as 1,2,3"
            sub.add_argument("--set", action="append", type=_setting, metavar="NAME=VALUE", help=purpose)
        if output:
            sub.add_argument("-o", "--output", type=Path, help=output)
        return sub.add_argument

    names: dict[str, Any] = {"nargs": "+", "metavar": "NAME", "help": "only these columns or plates"}
    add = command(_check, "list each parameter's support, median and 90 percent range")
    add("--names", **names)
    add("--all", action="store_true", help="do not cut long plates short")
    add = command(_sample, "draw samples", output="a CSV or .npy file (default: CSV on standard output)")
    add("-n", type=_count, default=1000, help="the number of rows (default: 1000)")
    add("--seed", type=_count, help="makes the rows repeatable")
    add = command(_plot, "plot the prior", output="a .png, .pdf or .svg file (default: a window)")
    add("--names", **names)
    add("--kind", choices=["corner", "marginals", "density"], help="default: by the number of columns")
    add("--log", nargs="*", metavar="NAME", help="the columns with a log axis (default: those that need one)")
    add("-n", type=_count, help="the number of samples")
    add("--seed", type=_count, default=0, help="of the samples")
    add = command(_show, "print the derived formulas, or the kernel")
    add("--source", action="store_true", help="the generated Python of the transform")
    add("--latex", action="store_true", help="the formulas as LaTeX")
    command(
        _convert, "translate a bilby file", "bilby's .prior file", "a .pj file (default: standard output)"
    )
    purpose = "shrink a table of estimates, under a prior that is learnt from them"
    add = command(_shrink, purpose, file=None, output="a CSV file (default: standard output)")
    add("file", type=Path, help="a text table, such as a CSV file")
    add("--x", required=True, metavar="COLUMN", help="the estimates, by name or by position from 0")
    add("--s", required=True, metavar="COLUMN", help="their standard errors")
    add(
        "--df",
        type=_number_or_word,
        metavar="N",
        help="the errors' degrees of freedom, or their column's name",
    )
    add(
        "--prior",
        type=Path,
        metavar="FILE",
        help="a prior of one column, whose Hypers are fitted (default: Ash)",
    )
    add("--parts", choices=["normal", "uniform", "half-uniform", "positive"], help="of Ash (default: normal)")
    add("--mode", type=_number_or_word, help="of Ash: a number, or `estimate` (default: 0)")
    add("--null-weight", type=float, default=10, metavar="W", help="favours the point mass (default: 10)")
    add = command(_cache, "show or clear the cache of compiled kernels", file=None)
    add("action", nargs="?", choices=["info", "clear"], default="info")
    add("--clear", action="store_true", help="the same as the action `clear`")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 130
    except (ValueError, OSError, ModuleNotFoundError, MemoryError) as error:
        message = str(error)
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}."
        elif isinstance(error, ModuleNotFoundError):
            message += ": pip install 'priorjit[all]'"
        print(f"priorjit: {message}", file=sys.stderr)
        return 1
    return 0


def as_process() -> int:
    """`main` as a whole process, where collecting the garbage of imports and at exit would take an eighth."""
    gc.set_threshold(200_000)
    status = main()
    gc.freeze()
    return status
