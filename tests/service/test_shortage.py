"""Any one allocation of the daemon may fail. SHORTAGE_STEP=1 tries every one."""

import ctypes
import itertools
import json
import mmap
import os

import pytest
import requests
from support.daemon import Daemon

from service.samples import number_in, numbered, problem

STEP = int(os.environ.get("SHORTAGE_STEP", 29))
OPTIONS = {"seed": 7, "skip": ["merge-equal-nodes", "merge-equal-weights"]}


@pytest.fixture(scope="module")
def short(tmp_path_factory, failing_calls):
    """A daemon, whose `countdown` says which of its next allocations fails."""
    folder = tmp_path_factory.mktemp("shortage")
    (folder / "countdown").write_bytes(bytes(8))
    environment = {"LD_PRELOAD": failing_calls, "FAIL_COUNTDOWN": str(folder / "countdown")}
    flags = ("--workers", 1, "--cache", "off", "--lease", "2s")
    with (folder / "countdown").open("r+b") as file, Daemon(folder, *flags, environment=environment) as daemon:
        daemon.countdown = ctypes.c_int64.from_buffer(mmap.mmap(file.fileno(), 8))
        yield daemon


def whole_answers(daemon, ask):
    """Fails one allocation after another, and yields the answers that are no clean refusal."""
    refusals = 0
    for doomed in itertools.count(1, STEP):
        daemon.countdown.value = doomed
        try:
            answer = ask()
        except requests.ConnectionError:
            answer = None
        reached, daemon.countdown.value = daemon.countdown.value <= 0, 0
        assert daemon.process.poll() is None, f"allocation {doomed} ended the daemon"
        if answer is None:
            assert doomed < 10, "only a connection that cannot be set up goes unanswered"
        elif answer.ok:
            yield answer
        else:
            assert "try again" in problem(answer, 503) and answer.headers["Retry-After"]
            refusals += 1
        if not reached:
            break
    assert refusals and answer.ok


@pytest.mark.parametrize(
    "path",
    ["/jobs/{id}", "/jobs/{id}/model", "/jobs/{id}/graph", "/jobs?labels=id={id}&state=succeeded", "/options"],
)
def test_reading(short, path):
    job = short.finished(short.submit(numbered(1), labels=f"id={len(path)}"))
    path = path.replace("id={id}", f"id={len(path)}").format(id=job["id"])
    expected = short.get(path)
    for answer in whole_answers(short, lambda: short.get(path)):
        assert answer.content == expected.content
        assert answer.headers.keys() == expected.headers.keys()


def as_form(daemon, headers):
    parts = {"model": ("model.onnx", numbered(1)), "options": (None, json.dumps(OPTIONS))}
    return daemon.post("/optimize?labels=run=1", files=parts, headers=headers)


def as_json(daemon, headers):
    body = {"model": {"job": daemon.earlier}, "options": OPTIONS | {"labels": {"run": 1}}}
    return daemon.post("/optimize", json=body, headers=headers)


@pytest.mark.parametrize("post", [as_form, as_json])
def test_a_job_is_refused_or_done_as_asked(short, post):
    short.earlier = short.submit(numbered(1))
    expected = post(short, {"Accept": "application/json"}).json()
    for answer in whole_answers(short, lambda: post(short, {})):
        assert number_in(answer.content) == 1
        job = short.job(answer.headers["Graphlathe-Job"])
        for key in ("options", "labels", "files", "summary"):
            assert job[key] == expected[key]
        assert job["report"]["options"] == expected["report"]["options"]
    assert not short.events("job crashed")
