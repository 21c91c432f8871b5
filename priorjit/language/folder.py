"""Where a declaration's paths lead."""

from pathlib import Path


class Folder:
    """The start of relative paths. It notes the files that are asked for, so that no output replaces one."""

    def __init__(self, path: Path = Path()) -> None:
        self._path = path
        self.inputs: list[Path] = []

    def file(self, name: str) -> Path:
        self.inputs.append(self._path / name)
        return self.inputs[-1]
