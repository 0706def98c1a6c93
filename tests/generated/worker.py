"""Tries seeds in a second process, since ONNX's shape inference and ONNX Runtime abort or hang on some odd models."""

import faulthandler
import importlib
import multiprocessing
import signal

from generated import case, graphs

SECONDS_TO_DRAW, SECONDS_TO_JUDGE = 10, 120


def _serve(pipe, parents_end, graphlathe, flags):
    """Answers each draw with whether it gave a graph, and then with what was wrong, if anything."""
    parents_end.close()  # so that this process ends with its parent
    faulthandler.disable()
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    while draw := pipe.recv():
        signal.alarm(SECONDS_TO_DRAW)
        drawn = case.draw(*draw)
        pipe.send(drawn is not None)
        signal.alarm(SECONDS_TO_JUDGE)
        if drawn:
            drawn.flags = drawn.flags if flags is None else flags
            pipe.send(case.fault_of(graphlathe, drawn))
        signal.alarm(0)


class Worker:
    def __init__(self, graphlathe, flags=None):
        self.graphlathe, self.flags, self.process = graphlathe, flags, None
        graphs.text_cases()  # these are loaded once, and not again after each death
        importlib.import_module("onnx.reference.ops")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process:
            self.process.kill()
            self.process.join()

    def _start(self):
        self.pipe, theirs = multiprocessing.Pipe()
        arguments = theirs, self.pipe, self.graphlathe, self.flags
        self.process = multiprocessing.get_context("fork").Process(target=_serve, args=arguments)
        self.process.start()
        theirs.close()

    def _receive(self, if_dead):
        try:
            return self.pipe.recv()
        except EOFError:
            self.process.join()
            code, self.process = self.process.exitcode, None
            if code >= 0:
                raise RuntimeError("the generator raised the exception above") from None
            return if_dead

    def try_seed(self, seed):
        """Which of the seed's draws was judged, and its fault or None. A draw that kills the oracle is passed over."""
        for attempt in range(1000):
            if not self.process:
                self._start()
            self.pipe.send((seed, attempt))
            if self._receive(if_dead=False):
                return attempt, self._receive(if_dead="the oracle crashed or hung on our result")
        raise RuntimeError(f"seed {seed} leads to no valid graph")
