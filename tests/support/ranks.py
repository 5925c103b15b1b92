"""Gloo processes on loopback, which stay up from one test to the next."""

import datetime
import importlib
import multiprocessing
import multiprocessing.connection
import os
import tempfile
import traceback

import torch

TIMEOUT = datetime.timedelta(minutes=5)


def _serve(rank, count, module, store, connection):
    # Either may be imported first.
    importlib.import_module("torch.distributed.tensor" if rank % 2 else "evox_ops")
    functions = importlib.import_module(module)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    torch.distributed.init_process_group(
        "gloo", f"file://{store}", TIMEOUT, world_size=count, rank=rank
    )
    while True:
        name, arguments = connection.recv()
        try:
            getattr(functions, name)(*arguments)
            connection.send(None)
        except BaseException:
            connection.send(f"{name}{arguments} on rank {rank}:\n{traceback.format_exc()}")


class Ranks:
    def __init__(self, count, module):
        self.count, self.module = count, module
        self.processes, self.connections = [], []
        self.folder = None

    def run(self, name, *arguments):
        """Calls the module's function of this name on every rank, and fails if it does on any."""
        try:
            if not self.processes:
                self.start()
            for connection in self.connections:
                connection.send((name, arguments))
            waiting = list(self.connections)
            while waiting:
                ready = multiprocessing.connection.wait(waiting, TIMEOUT.total_seconds())
                assert ready, f"no answer within {TIMEOUT}"
                failure = ready[0].recv()
                assert failure is None, failure
                waiting.remove(ready[0])
        except BaseException:
            # The others may be waiting in a collective.
            self.stop()
            raise

    def start(self):
        context = multiprocessing.get_context("spawn")
        self.folder = tempfile.TemporaryDirectory()
        for rank in range(self.count):
            ours, theirs = context.Pipe()
            arguments = rank, self.count, self.module, f"{self.folder.name}/store", theirs
            process = context.Process(target=_serve, args=arguments, daemon=True)
            process.start()
            theirs.close()
            self.processes.append(process)
            self.connections.append(ours)

    def stop(self):
        for process in self.processes:
            process.kill()
            process.join()
        self.processes, self.connections = [], []
        if self.folder:
            self.folder.cleanup()
