"""What is particular to each writer of samples: its files, its names, and the rows that are not posterior."""

from __future__ import annotations

import csv
import glob
import gzip
import json
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from priorjit.data.tables import IN_INDEX, ArrayTable, SampleTable, TextTable, text_of

_CHAIN_NUMBER = r"(?:[_.]\d+)?"
_SAVED_WARM_UP = re.compile(rb"^#\s*save_warmup\s*=\s*(1|true)", re.MULTILINE)
_WARM_UP_ENDS = b"# Adaptation terminated"
_LONGEST_PREAMBLE = 2**16  # bytes, before CmdStan's header
_CHAIN_LEVEL = re.compile(r"chain|walker", re.IGNORECASE)
_WEIGHT_LEVEL = re.compile(r".*weights?|(log|ln)_?wt?", re.IGNORECASE)


def chain_files(path: Path) -> list[Path]:
    """The file itself, the chains of a root as GetDist and cobaya name them, or a pattern's matches."""
    if path.suffix == ".paramnames":
        path = path.with_suffix("")
    elif path.is_file():
        return [path]
    found = [file for file in path.parent.glob(f"{glob.escape(path.name)}*.txt") if file.is_file()]
    found = [file for file in found if re.fullmatch(_CHAIN_NUMBER, file.stem[len(path.name) :])]
    if not found and path.name:
        found = [file for file in path.parent.glob(path.name) if file.is_file()]
    # Numbered in order, so that chain 10 follows chain 9.
    return sorted(found, key=lambda file: (len(file.name), file.name)) or [path]


def _getdist_file(path: Path, suffix: str) -> Path | None:
    roots = path.stem, re.sub(r"([_.]\d+|_equal_weights)$", "", path.stem)
    beside = [path.with_name(root + suffix) for root in roots if path.suffix == ".txt"]
    return next((file for file in beside if file.is_file()), None)


def companions(path: Path) -> list[Path]:
    """The other files that are read with this one."""
    return [file for suffix in (".paramnames", ".properties.ini") if (file := _getdist_file(path, suffix))]


def _name_as_getdist(table: SampleTable, path: Path) -> None:
    """Its chains hold a weight, minus the log posterior, and the parameters. A star marks a derived one."""
    if table.names or not (listing := _getdist_file(path, ".paramnames")):
        return
    names = [
        line.split()[0] for line in listing.read_text("utf-8-sig", "replace").split("\n") if line.strip()
    ]
    if len(names) + 2 != table.width:
        raise ValueError(
            f"{listing} names {len(names)} parameters, so its chains need {len(names) + 2} columns, "
            f"but {path} has {table.width}"
        )
    table.names = ["weight", "minuslogpost", *(name.rstrip("*") for name in names)]
    table.parameters = [column for column, name in enumerate(names, 2) if not name.endswith("*")]
    properties = _getdist_file(path, ".properties.ini")
    if properties and (stated := re.search(rb"(?m)^temperature\s*=\s*(\S+)", properties.read_bytes())):
        table.temperature = float(stated[1])


def _without_warm_up(path: Path, data: bytes) -> bytes:
    """CmdStan can save its warm-up between the header and a comment. Other lines keep their numbers."""
    if b"lp__" not in data[:_LONGEST_PREAMBLE]:
        return data
    *runs, rest = data.split(_WARM_UP_ENDS)
    for number, run in enumerate(runs):
        if (header := (b"\n" + run).rfind(b"\nlp__")) >= 0:
            start = run.find(b"\n", header)
            runs[number] = run[:start] + b"\n" * run.count(b"\n", start)
    if b"save_warmup" in rest and _SAVED_WARM_UP.search(rest) and not re.search(rb"num_warmup\s*=\s*0", rest):
        raise ValueError(
            f"{path} has saved warm-up, but no line {_WARM_UP_ENDS.decode()!r} to end it: "
            "if the run is whole, remove the comment on save_warmup and give `burn=`"
        )
    return _WARM_UP_ENDS.join([*runs, rest])


def _npy(path: Path) -> SampleTable:
    try:
        with path.open("rb") as file:
            array = np.lib.format.read_array(file, allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise ValueError(f"{path} is not a .npy file of plain numbers: {error}") from None
    if array.size == 0 or array.ndim not in (1, 2):
        raise ValueError(f"{path} must hold rows of numbers, but its shape is {array.shape}")
    if names := array.dtype.names:
        return ArrayTable(path, list(names), [array[name] for name in names])
    return ArrayTable(path, None, list(array.reshape(len(array), -1).T))


def _numbers(values: Any) -> np.ndarray:
    """A column as plain numbers. Any other becomes empty text, so that no pickle holds objects."""
    try:
        array = np.asanyarray(values)
        if array.dtype.kind in "biufO":
            return np.where(np.ma.getmaskarray(array), np.nan, np.asarray(array, float))
    except (TypeError, ValueError):
        pass
    return np.array([""])


def _bilby_table(path: Path, posterior: Mapping[str, Any], sampled: Collection[str]) -> SampleTable:
    names = list(posterior)
    table = ArrayTable(path, names, [_numbers(values) for values in posterior.values()])
    table.parameters = [names.index(name) for name in sampled if name in names] or None
    return table


def _bilby_json(path: Path) -> SampleTable:
    try:
        result = json.loads(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())
        return _bilby_table(path, result["posterior"]["content"], result.get("search_parameter_keys") or ())
    except (ValueError, KeyError, TypeError, AttributeError, EOFError, RecursionError, gzip.BadGzipFile):
        raise ValueError(f"{path} is not a whole bilby result in JSON, with a posterior") from None


def _bilby_hdf5(path: Path) -> SampleTable:
    try:
        import h5py
    except ImportError:
        raise ValueError(f"{path} needs h5py: pip install h5py") from None
    with path.open("rb") as raw:
        try:
            with h5py.File(raw) as file:
                keys = file.get("search_parameter_keys")
                sampled = keys.asstr()[()].tolist() if keys is not None and keys.ndim == 1 else []
                return _bilby_table(path, dict(file["posterior"].items()), sampled)
        except (OSError, KeyError, TypeError, AttributeError):
            raise ValueError(f"{path} is not a whole bilby result in HDF5, with a posterior") from None


def open_table(path: Path, expected_names: Collection[str], expects_several: bool) -> SampleTable:
    """The arguments after the path help to find the header of a text file: see `Layout`."""
    name = path.name.lower()
    try:
        if name.endswith(".npy"):
            return _npy(path)
        if name.endswith((".json", ".json.gz")):
            return _bilby_json(path)
        if name.endswith((".hdf5", ".h5")):
            return _bilby_hdf5(path)
        if name.endswith((".pkl", ".pickle")):
            raise ValueError(
                f"{path} is a pickle, which could run code: load it, and pass its table in data="
            )
        table = TextTable(path, _without_warm_up(path, text_of(path)), expected_names, expects_several)
        _name_as_getdist(table, path)
        return table
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    except csv.Error as error:
        raise ValueError(f"{path} is not a table: {error}") from None


def _index_columns(index: Any) -> list[tuple[str, Any]]:
    """The levels of a pandas index that hold weights, or that tell the chains apart."""
    columns = []
    for level, name in enumerate(map(str, index.names)):
        if _WEIGHT_LEVEL.fullmatch(name):
            columns.append((name + IN_INDEX, index.get_level_values(level)))
        elif _CHAIN_LEVEL.fullmatch(name):
            columns.append((name + IN_INDEX, index.get_level_values(level).factorize()[0]))
    return columns


def named_columns(data: Any) -> list[tuple[str, np.ndarray]] | None:
    """The columns of a DataFrame, a dict, a structured array or an astropy table. None for anything else."""
    if hasattr(getattr(data, "index", None), "get_level_values"):
        # anesthetic keeps weights in the index, and a label under each name.
        index = _index_columns(data.index)
        if data.ndim == 1:
            pairs = [("values", data.to_numpy()), *index] if index else []
        else:
            names = data.columns.get_level_values(0)
            pairs = [*((name, data.iloc[:, k].to_numpy()) for k, name in enumerate(names)), *index]
    elif isinstance(data, Mapping):
        pairs = list(data.items())
    else:
        fields = getattr(getattr(data, "dtype", None), "names", None) or getattr(data, "columns", ())
        pairs = [(name, data[name]) for name in fields if isinstance(name, str)]
    if not any(isinstance(name, str) for name, _ in pairs):
        return None
    return [(str(name), _numbers(values)) for name, values in pairs]
