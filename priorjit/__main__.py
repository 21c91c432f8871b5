import sys

from priorjit.cli import as_process

if __name__ == "__main__":
    sys.exit(as_process())
