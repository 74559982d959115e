"""Waits for the extension's work, which has threads of its own: src/scull/bindings/call.h."""

from __future__ import annotations

import atexit
import importlib.util
import json
import logging
import os
import pkgutil
import re
import select
import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import scull
from scull.errors import Error

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

if importlib.util.find_spec("scull._native") is None:
    # A hook or reader has the program's copy of the source, and may want the installed extension.
    scull.__path__ = pkgutil.extend_path(scull.__path__, "scull")
    if importlib.util.find_spec("scull._native") is None:
        raise ImportError(f"this needs the package scull-rec, which {sys.executable} does not have")

import scull._native as _native

native = _native
if sys.executable:
    native.set_interpreter(os.fsencode(sys.executable))

logger = logging.getLogger("scull")

#: What a config that is in no file is called, until a message is reworded.
CONFIG_NAME = "<config>"

# A signal that another thread has received does not end a wait.
_LOOK_MILLISECONDS = 100
_SECONDS_TO_GIVE_UP = 2

# The engine speaks of the command's flags. The first alternative keeps users' quoted text.
_COMMAND_WORDS = re.compile(
    r"""(?<!\w)'[^'\n]*'|"[^"\n]*"|memory://table-\d+"""
    r"|(?:command line|<config>(?::\d+)?)(?:: )?"
    r"|(?<![\w/-])--(?:fresh|warm-start|label|model|reader)\b"
)
_ARGUMENTS = {
    "--fresh": "fresh=True",
    "--warm-start": "warm_start=True",
    "--label": "`label`",
    "--model": "`model`",
    "--reader": "`reader`",
}

_running: set[_native.Call] = set()


class Caller:
    """Runs the calls that make up one function of the package, and speaks for them."""

    def __init__(self, verbose: bool = False) -> None:
        self._verbose = verbose
        #: What messages call each table, by its path.
        self.table_names: dict[str, str] = {}

    def run(self, start: Callable[..., _native.Call], *arguments: object) -> Any:
        """Returns what the call gives as JSON."""
        return json.loads(self.run_for_scores(start, *arguments)[0])

    def run_for_scores(
        self, start: Callable[..., _native.Call], *arguments: object
    ) -> tuple[str, NDArray[np.float32] | None]:
        call = start(*arguments)
        try:
            _running.add(call)
            self._wait(call)
        except BaseException:
            self._stop(call)
            raise
        finally:
            if call.is_done():
                _running.discard(call)
        try:
            return call.take_result()
        except Error as error:
            raise type(error)(self._reword(str(error))) from None

    def tell(self, text: str) -> None:
        if logger.isEnabledFor(logging.INFO):
            logger.info("%s", text)
        elif self._verbose and sys.stderr is not None:
            print(text, file=sys.stderr, flush=True)

    def _wait(self, call: _native.Call) -> None:
        news = select.poll()
        news.register(call, select.POLLIN)
        is_done = False
        while not is_done:
            news.poll(_LOOK_MILLISECONDS)
            is_done = call.is_done()
            for is_warning, text in call.take_messages():
                if is_warning:
                    logger.warning("%s", self._reword(text))
                else:
                    self.tell(self._reword(text))

    def _stop(self, call: _native.Call) -> None:
        """Training saves first, unless there is a second Ctrl-C."""
        try:
            call.interrupt(False)
            self._wait(call)
        except BaseException:
            _end_at_once(call)
            raise

    def _reword(self, text: str) -> str:
        def reworded(match: re.Match[str]) -> str:
            words = match[0]
            if words.startswith(("command line", CONFIG_NAME)):
                return "" if words.endswith(": ") else "the call"
            return _ARGUMENTS.get(words) or self.table_names.get(words, words)

        return _COMMAND_WORDS.sub(reworded, text)


def _end_at_once(call: _native.Call) -> None:
    """A call that is stuck in the operating system is left behind."""
    call.interrupt(True)
    deadline = time.monotonic() + _SECONDS_TO_GIVE_UP
    while not call.is_done() and time.monotonic() < deadline:
        time.sleep(0.01)


@atexit.register
def _end_all() -> None:
    """A daemon thread's call must not go on while the process is taken apart."""
    for call in list(_running):
        _end_at_once(call)


os.register_at_fork(after_in_child=_running.clear)
