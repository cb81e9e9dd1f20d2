"""Running work on a Ray cluster, in the order and with the code of a local run."""

import importlib.util
import itertools
import logging
import os
import pickle
import socket
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rgbd_data import __version__
from rgbd_data.errors import InputError
from rgbd_data.runtime.threads import ONE_THREAD

_CONNECT_SECONDS = 5


@contextmanager
def connected(address: str | None) -> Iterator[Cluster | None]:
    """The cluster at `HOST:PORT`, or with `auto` the one that this machine belongs to."""
    if address is None:
        yield None
        return
    if not importlib.util.find_spec("ray"):
        raise InputError('--ray needs an extra: pip install ".[ray]"')
    import ray

    if ray.is_initialized():  # by the calling program, which keeps it
        yield Cluster(ray)
        return
    try:
        if address != "auto":  # Ray itself would go on trying for many minutes
            host, _, port = address.rpartition(":")
            if host in ("127.0.0.1", "localhost"):  # Ray takes these to mean this machine's outward address
                host = ray.util.get_node_ip_address()
            socket.create_connection((host, int(port)), _CONNECT_SECONDS).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, OverflowError, RuntimeError, ValueError) as error:
        raise InputError(
            f"--ray {address}: no cluster to join ({error}); give auto, or the head's HOST:PORT"
        ) from error
    try:
        yield Cluster(ray)
    finally:
        ray.shutdown()


class Cluster:
    def __init__(self, ray: Any) -> None:
        self._ray = ray
        resources = ray.cluster_resources()
        self.cores, self.gpus = (int(resources.get(kind, 0)) for kind in ("CPU", "GPU"))
        if not self.cores:
            raise InputError("--ray: no node of the cluster offers a CPU")
        for node, version in self._on_each_node(_installed_version()):
            if version != __version__:
                raise InputError(f"--ray: the node {node} has rgbd-data {version}, and not {__version__}")

    def device(self, wanted: str) -> str:
        """`cpu` or `cuda`, for a `--device` value. Ray chooses each worker's GPU."""
        if wanted not in ("auto", "cpu", *["cuda"] * bool(self.gpus)):
            raise InputError(
                f"--device {wanted}: with --ray, use auto, cpu or, if the cluster has a GPU, cuda"
            )
        return "cuda" if self.gpus and wanted != "cpu" else "cpu"

    def on_a_gpu[R](self, function: Callable[[], R]) -> R:
        return _unpacked(self._ray.get(self._ray.remote(num_gpus=1)(_packed).remote(function)))

    def require_shared_output(self, folder: Path) -> None:
        """Every node must find a new file in `folder`, and be allowed to write there."""
        with tempfile.NamedTemporaryFile(dir=folder.absolute(), prefix=".", suffix=".draft") as probe:
            path = Path(probe.name)
            answers = self._on_each_node(lambda: path.exists() and os.access(path.parent, os.W_OK))
        if outside := [node for node, shares in answers if not shares]:
            raise InputError(
                f"{folder}: the node {outside[0]} does not share this folder, or may not write to it; "
                "choose an --out that all nodes mount at the same path"
            )

    def require_shared_input(self, files: Iterable[Path]) -> None:
        """Every node must find the files. One of each folder is looked for."""
        paths = list({file.parent: file for file in files}.values())
        for node, missing in self._on_each_node(lambda: [path for path in paths if not path.exists()]):
            if missing:
                raise InputError(
                    f"{missing[0]}: the node {node} does not have this; "
                    "inputs, HF_HOME and RGBD_DATA_CACHE must lie at the same path on all nodes"
                )

    def map[T, R](
        self, start: Callable[[], Callable[[T], R]], items: Iterable[T], step: int, workers: int, on_gpu: bool
    ) -> Generator[R]:
        """Each worker calls `start` once, and what that returns for `step` items at a time.

        Ray gives the items of a worker that dies to another.
        """
        import ray.data

        rows = [{"pickle": pickle.dumps(chunk)} for chunk in itertools.batched(items, step, strict=False)]
        if not rows:
            return
        context = ray.data.DataContext.get_current().copy()
        context.execution_options.preserve_order, context.enable_progress_bars = True, False
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        with ray.data.DataContext.current(context):
            results = ray.data.from_items(rows, override_num_blocks=len(rows)).map(
                _Actor,
                fn_constructor_args=([self._ray.put(start)],),  # in a list, Ray passes it on as a reference
                compute=ray.data.ActorPoolStrategy(size=min(workers, len(rows))),
                num_cpus=1,
                num_gpus=1 / -(-workers // self.gpus) if on_gpu else 0,
                runtime_env={"env_vars": ONE_THREAD},
            )
        for batch in results.iter_batches(batch_size=None, prefetch_batches=0):
            for data in batch["pickle"]:
                yield from _unpacked(data)

    def _on_each_node[R](self, function: Callable[[], R]) -> list[tuple[str, R]]:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        task = self._ray.remote(num_cpus=0)(function)
        nodes = [node for node in self._ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        places = (NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes)
        answers = self._ray.get([task.options(scheduling_strategy=place).remote() for place in places])
        return [(node["NodeManagerHostname"], answer) for node, answer in zip(nodes, answers, strict=True)]


def _installed_version() -> Callable[[], str]:
    """A function that is sent whole, so that a node without this package can run it."""

    def installed() -> str:
        from importlib.metadata import distributions

        return next((found.version for found in distributions(name="rgbd-data")), "not installed")

    return installed


class _Actor:
    def __init__(self, start: list[Any]) -> None:
        self._start = start[0]
        self._work: Callable[[Any], Any] | None = None

    def __call__(self, row: dict[str, bytes]) -> dict[str, bytes]:
        return {"pickle": _packed(lambda: self._run(pickle.loads(row["pickle"])))}

    def _run(self, items: list[Any]) -> list[Any]:
        import ray

        self._work = self._work or ray.get(self._start)()
        return list(map(self._work, items))


def _packed(function: Callable[[], Any]) -> bytes:
    """A fault that the user can mend comes back as itself, and not inside Ray's traceback."""
    try:
        return pickle.dumps(function())
    except (InputError, OSError) as error:
        return pickle.dumps(error)


def _unpacked(data: bytes) -> Any:
    result = pickle.loads(data)
    if isinstance(result, Exception):
        raise result
    return result
