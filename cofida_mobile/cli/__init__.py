"""The command line: argument parsing, printing (`show`), and the exit status."""

import io
import os
import re
import sys
import warnings

from ..errors import CheckFailedError, InputError
from ..utils.allocator import collect_seldom, keep_freed_memory
from ..utils.interrupts import remembering_interrupts
from ..utils.scratch import remove_abandoned
from . import cameras, commands, evaluating, exporting  # noqa: F401 (importing them registers their commands)
from .app import app

INTERRUPTED = 130  # 128 + SIGINT, as shells report it


def main() -> None:
    if not sys.warnoptions:  # libraries' deprecation notices are not the user's to act on; -W shows them
        warnings.simplefilter("ignore")
        sys.unraisablehook = lambda _: None  # nor is the traceback of a finaliser that Ctrl-C cut short
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    if "TORCHELASTIC_RUN_ID" in os.environ and os.environ["RANK"] != "0":  # under torchrun, one process speaks
        from ..utils.progress import console

        sys.stdout, console.quiet = io.StringIO(), True
    keep_freed_memory()
    collect_seldom()
    try:
        remove_abandoned()
        with remembering_interrupts():
            app()
    except KeyboardInterrupt:
        print("Interrupted. Earlier results are intact, and the same command resumes a run.", file=sys.stderr)
        sys.exit(INTERRUPTED)
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not re.search("out of memory|can't allocate memory", str(error)):
            raise  # PyTorch says it in those words, on a GPU and on the CPU
        _stop(2, "out of memory; close other programs, or lower batch_size in the recipe")
    except CheckFailedError as error:
        _stop(1, str(error))
    except InputError as error:
        _stop(2, str(error))
    except OSError as error:  # a full disk, a folder that may not be written
        _stop(2, f"{error.filename}: {error.strerror}" if error.filename else str(error))


def _stop(status: int, message: str) -> None:
    print(f"{'Failed' if status == 1 else 'Error'}: {message}", file=sys.stderr)
    sys.exit(status)
