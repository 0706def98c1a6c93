"""Many clients on every route at once. `make test-races` runs this under the thread sanitizer."""

import signal
from concurrent.futures import ThreadPoolExecutor

from service.samples import endless, number_in, numbered, tenants

CLIENTS = 8
ROUNDS = 4


def whole_life_of_a_job(client, number):
    """Numbers repeat, so that jobs share results while others delete them."""
    job = client.submit(numbered(number), labels=f"number={number}")
    assert b"succeeded" in client.get(f"/jobs/{job}/events").content
    assert number_in(client.get(f"/jobs/{job}/model").content) == number
    for path in (f"/jobs/{job}", f"/jobs/{job}/graph", "/jobs", "/status", "/metrics", "/readyz"):
        assert client.get(path).ok, path
    assert client.delete(f"/jobs/{job}").status_code == 204


def cancelled_job(client, seed):
    job = client.submit(endless(), seed=seed)
    assert client.post(f"/jobs/{job}/cancel").ok
    assert client.finished(job)["state"] == "cancelled"
    assert client.delete(f"/jobs/{job}").status_code == 204


def test_each_of_many_clients_gets_its_own_answers(store, token_file):
    with store.daemon("--token-file", token_file) as daemon, ThreadPoolExecutor(CLIENTS) as pool:
        clients = tenants(daemon)

        def work(index):
            for turn in range(ROUNDS):
                whole_life_of_a_job(clients[index % 2], (index + turn) % 3)
                daemon.process.send_signal(signal.SIGHUP)  # the tokens are read again while they are in use
            cancelled_job(clients[index % 2], index)

        list(pool.map(work, range(CLIENTS)))
        assert [client.get("/jobs").json()["jobs"] for client in clients] == [[], []]
