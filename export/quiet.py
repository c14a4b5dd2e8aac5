"""The converters and runtimes print from C++ as well as from Python, and none of it is for the user."""

import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout

from cofida_mobile.utils.interrupts import remembering_interrupts


@contextmanager
def quiet() -> Iterator[None]:
    with remembering_interrupts(), ExitStack() as undo:
        sink = undo.enter_context(open(os.devnull, "w"))  # noqa: PTH123
        for descriptor, stream in ((1, sys.stdout), (2, sys.stderr)):
            stream.flush()
            original = os.dup(descriptor)
            undo.callback(os.close, original)
            undo.callback(os.dup2, original, descriptor)
            undo.callback(stream.flush)
            os.dup2(sink.fileno(), descriptor)
        undo.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.CRITICAL)
        undo.enter_context(warnings.catch_warnings(action="ignore"))
        # Libraries keep the stream that they see at import, so this one must stay open.
        undo.enter_context(redirect_stdout(sys.__stdout__))
        undo.enter_context(redirect_stderr(sys.__stderr__))
        yield
