"""Generated modules and their machine code, kept on disk.

Numba's own cache ignores options and the files of callees, can swap the entries of two signatures,
and never repairs a damaged file. So each module lives in a folder named by a hash of all that it
depends on, each function has one signature, and anything unreadable is thrown away and rebuilt.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from priorjit.runtime.collector import paused_collector

SIZE_LIMIT = 256 * 2**20
_modules: dict[str, GeneratedModule] = {}


def cache_folder() -> Path:
    """`PRIORJIT_CACHE_DIR`, or the user's cache folder. Users who share one each get their own part."""
    base = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "priorjit"
    user = os.getuid() if hasattr(os, "getuid") else "local"
    return Path(os.environ.get("PRIORJIT_CACHE_DIR") or base) / f"kernels-{user}"


def entries() -> list[tuple[Path, int]]:
    """Each cached module's folder and size in bytes, the most recently used first."""
    found = []
    for folder in cache_folder().glob("priorjit_*"):
        with contextlib.suppress(OSError):  # another process may be removing it
            size = sum(file.stat().st_size for file in folder.rglob("*"))
            found.append((folder.stat().st_mtime, folder, size))
    return [(folder, size) for _, folder, size in sorted(found, reverse=True)]


def trim(limit: int) -> None:
    """Remove the modules used longest ago until the rest fit in `limit` bytes."""
    for folder, size in entries():
        limit -= size
        if limit < 0:
            shutil.rmtree(folder, ignore_errors=True)


def digest(text: str | bytes) -> str:
    return hashlib.sha256(text.encode() if isinstance(text, str) else text).hexdigest()[:32]


@functools.cache
def _environment() -> str:
    import numba
    import numpy
    from llvmlite import binding

    package = Path(__file__).parent.parent
    sources = [digest(file.read_bytes()) for file in sorted(package.rglob("*.py"))]
    settings = [getattr(numba.config, name) for name in ("CPU_NAME", "CPU_FEATURES", "OPT", "BOUNDSCHECK")]
    processor = binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    return repr((sources, settings, processor, sys.version, numba.__version__, numpy.__version__))


def _private_folder(name: str) -> Path | None:
    """The module's folder, unless it cannot be made or someone else could put code in it."""
    root = cache_folder()
    try:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = root.stat()
        if hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o022):
            return None
        (root / name).mkdir(exist_ok=True)
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(root / name)
    return root / name


def _sealed(source: str) -> str:
    return f"{source}# {digest(source)}\n"


def _read(file: Path) -> str | None:
    with contextlib.suppress(OSError, UnicodeError):
        text = file.read_text("utf-8")
        source = text[: text.rfind("# ")]
        if text == _sealed(source):
            return source
    return None


def _write(file: Path, source: str) -> None:
    with contextlib.suppress(OSError):
        with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as draft:
            draft.write(_sealed(source).encode())
        # Numba ties machine code to the file's time, so every writer must leave the same one.
        os.utime(draft.name, (1e9, 1e9))
        os.replace(draft.name, file)


def cached_text(name: str, generate: Callable[[], str]) -> str:
    """A piece that many kernels share. With this version of everything, `name` must determine it."""
    folder = _private_folder("priorjit_" + digest(_environment()))
    if folder and (text := _read(folder / name)):
        return text
    text = generate()
    if folder:
        _write(folder / name, text)
    return text


class GeneratedModule:
    """A generated module. Each of its kernels is made by `entry_point`."""

    def __init__(self, name: str, generate: Callable[[], str]) -> None:
        folder = _private_folder(name)
        self._file = folder and folder / f"{name}.py"
        source = self._file and _read(self._file)
        if not source:
            source = generate()
            if self._file:
                trim(SIZE_LIMIT)
                _write(self._file, source)
        self.source: str = source
        self.namespace: Any = sys.modules.setdefault(name, ModuleType(name))  # Numba looks it up by name
        exec(compile(source, str(self._file or f"<{name}>"), "exec"), vars(self.namespace))

    def kernel(self, name: str) -> Any:
        """The named kernel, compiled for its one signature. Other argument types raise TypeError."""
        from numba.core.compiler_lock import global_compiler_lock

        dispatcher = getattr(self.namespace, name)
        if not hasattr(dispatcher, "signatures"):
            raise RuntimeError(
                "priorjit cannot run with NUMBA_DISABLE_JIT set: its kernels are vector instructions, "
                "which Python cannot interpret. Unset it, and debug a jitted function through its `.py_func`."
            )
        with global_compiler_lock, paused_collector():
            if not dispatcher.signatures:
                self._compile(dispatcher, dispatcher.signature)
                dispatcher.disable_compile()
        return dispatcher

    def _compile(self, dispatcher: Any, signature: Any) -> None:
        from numba.core.caching import NullCache

        if self._file:
            # A damaged pickle can raise anything. Once it is gone, only a full or read-only disk is excused.
            for is_retry, excused in [(False, Exception), (True, OSError)]:
                with contextlib.suppress(excused):
                    _compile_on_disk(dispatcher, signature, discard=is_retry)
                if dispatcher.signatures:
                    return
        dispatcher._cache = NullCache()
        dispatcher.compile(signature)


@functools.cache
def _cache_class() -> Any:
    from numba.core import caching
    from numba.core.runtime import rtsys

    class BesideTheSource(caching._SourceFileBackedLocatorMixin, caching._CacheLocator):
        """Also under NUMBA_CACHE_DIR, a folder that we neither limit nor check."""

        def __init__(self, function: Any, file: str) -> None:
            self._py_file, self._lineno = file, function.__code__.co_firstlineno

        def get_cache_path(self) -> str:
            return os.path.dirname(self._py_file)

        @classmethod
        def from_function(cls, function: Any, file: str) -> Any:
            return cls(function, file)

    class Files(caching.CompileResultCacheImpl):
        _locator_classes = [BesideTheSource]

    class QuickCache(caching.FunctionCache):
        _impl_class = Files

        def load_overload(self, signature: Any, context: Any) -> Any:
            """Numba's own first imports all that it can compile, which is a quarter of a warm start."""
            rtsys.initialize(context)
            return self._load_overload(signature, context)

    return QuickCache


def _compile_on_disk(dispatcher: Any, signature: Any, discard: bool) -> None:
    dispatcher._cache = _cache_class()(dispatcher.py_func)
    folder = Path(dispatcher.stats.cache_path)
    pattern = f"{dispatcher.__module__}.{dispatcher.__name__}-*.nb?"
    for file in folder.glob(pattern):
        if discard or not _seal_of(file).exists():
            file.unlink(missing_ok=True)
    dispatcher.compile(signature)
    for file in () if dispatcher.stats.cache_hits else folder.glob(pattern):
        _seal_of(file).touch()


def _seal_of(file: Path) -> Path:
    """An empty file named by this one's content. Numba would run damaged machine code without a check."""
    return file.with_name(f"{digest(file.read_bytes())}.seal")


def load_module(key: str, generate: Callable[[], str]) -> GeneratedModule:
    """The module for `key`, which must determine its source. `generate` runs only if it is not cached."""
    from numba.core.compiler_lock import global_compiler_lock

    name = "priorjit_" + digest(_environment() + key)
    with global_compiler_lock:
        if name not in _modules:
            _modules[name] = GeneratedModule(name, generate)
    return _modules[name]
