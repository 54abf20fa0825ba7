"""Running a function over a stream of work on Ray Data, in order."""

import itertools
import logging
import os
import pickle
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from loopjudge.batch.workers import Mapper
from loopjudge.errors import LoopjudgeError, UsageError, import_extra

LOCAL = "local"
_ITEMS_A_CORE = 64
_BLOCKS_A_CORE = 4
_PRIVATE_CLUSTER = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    # Despite its name, this works on every system: at 0, Ray listens on loopback alone.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


@contextmanager
def ray_workers(address: str, cores: int) -> Iterator[Mapper]:
    """Join the cluster at `address`, or start a private one with `cores` if that is `local`."""
    if address == LOCAL:
        # Ray reads these as it is imported. Given no token, it would leave one in the home folder.
        os.environ.update(_PRIVATE_CLUSTER, RAY_AUTH_TOKEN=secrets.token_hex(32))
    ray = import_extra("ray", "ray")
    data = import_extra("ray.data", "ray")
    _connect(ray, address, cores)
    context = data.DataContext.get_current()
    context.execution_options.preserve_order = True
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    folder = os.getcwd()

    def mapper(function: Callable[[Any], Any], work: Iterable[Any]) -> Iterator[Any]:
        def apply(record: dict[str, Any]) -> dict[str, Any]:
            os.chdir(folder)
            return {"pickle": pickle.dumps(function(pickle.loads(record["pickle"])))}

        # One dataset for each stretch of the input, so that the driver never holds all of it.
        records = ({"pickle": pickle.dumps(item)} for item in work)
        while True:
            cluster_cores = max(int(ray.cluster_resources().get("CPU", 1)), 1)
            if not (stretch := list(itertools.islice(records, cluster_cores * _ITEMS_A_CORE))):
                return
            blocks = min(len(stretch), cluster_cores * _BLOCKS_A_CORE)
            dataset = data.from_items(stretch, override_num_blocks=blocks).map(apply)
            yield from (pickle.loads(record["pickle"]) for record in dataset.iter_rows())

    try:
        yield mapper
    except ray.exceptions.RayError as error:
        raise LoopjudgeError(f"Ray failed: {str(error).strip().splitlines()[-1]}") from None
    finally:
        ray.shutdown()


def _connect(ray: Any, address: str, cores: int) -> None:
    quiet = {"logging_level": logging.ERROR, "log_to_driver": False}
    if address != LOCAL:
        try:
            ray.init(address, **quiet)
        except (ConnectionError, ValueError) as error:
            raise UsageError(f"cannot join the Ray cluster at {address}: {error}") from None
        return
    # With the dashboard and usage statistics both off, Ray still starts the dashboard's process,
    # which asks the cloud providers' metadata addresses where it is running. No option stops that.
    with patch("ray._private.node.Node.start_api_server"):
        ray.init(LOCAL, num_cpus=cores, include_dashboard=False, **quiet)
