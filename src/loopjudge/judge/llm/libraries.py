"""Loading litellm and instructor without changing anything for a host that uses them too."""

import gc
import importlib
import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import ModuleType

# Unless told otherwise, litellm downloads a price list and a list of headers, and reads any .env.
_IMPORT_ENVIRONMENT = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",
}
_lock = threading.Lock()
_our_threads: set[int] = set()
_hosts_setting = False


def load_litellm() -> ModuleType:
    with _lock:
        added = (
            [] if "litellm" in sys.modules else list(_IMPORT_ENVIRONMENT.keys() - os.environ.keys())
        )
        os.environ.update({name: _IMPORT_ENVIRONMENT[name] for name in added})
        try:
            litellm = importlib.import_module("litellm")
            if "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS" in added:
                # It would otherwise be read at the first call, when the variable is gone.
                with suppress(ImportError, AttributeError):
                    headers = importlib.import_module("litellm.anthropic_beta_headers_manager")
                    headers.reload_beta_headers_config()
            return litellm

        finally:
            for name in added:
                del os.environ[name]


@contextmanager
def uncollected() -> Iterator[None]:
    """Keeps the cycle collector off all that exists once the libraries are loaded. Walking them
    slows the loading, and later halts every thread. This acts on the whole process."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _from_another_thread(_: logging.LogRecord) -> bool:
    return threading.get_ident() not in _our_threads


@contextmanager
def quietly(litellm: ModuleType) -> Iterator[None]:
    """On a failure litellm prints a banner to stdout, which would spoil `--json`, and instructor
    logs errors for attempts that are about to be retried."""
    global _hosts_setting
    with _lock:
        if not _our_threads:
            _hosts_setting = litellm.suppress_debug_info
            vars(litellm)["suppress_debug_info"] = True
            logging.getLogger("instructor.v2.retry").addFilter(_from_another_thread)
        _our_threads.add(threading.get_ident())
    try:
        yield
    finally:
        with _lock:
            _our_threads.discard(threading.get_ident())
            if not _our_threads:
                vars(litellm)["suppress_debug_info"] = _hosts_setting
                logging.getLogger("instructor.v2.retry").removeFilter(_from_another_thread)
