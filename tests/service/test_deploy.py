"""The files in deploy/, each put through the tool that reads it."""

import json
import os
import re
import subprocess
from contextlib import contextmanager, suppress

import pytest
import yaml
from support.daemon import ASYNC, Client, eventually
from support.program import BINARY, ROOT

from service.samples import number_in, numbered, problem
from service.servers import free_port, tool

DEPLOY = ROOT / "deploy"


def output_of(*command, **arguments):
    done = subprocess.run(command, capture_output=True, text=True, **arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextmanager
def nginx(folder, daemon, stock=False):
    """The surrounding timeout is one second, not nginx's sixty, so that a test need not wait a minute to pass it."""
    port, upstream = free_port(), daemon.url.removeprefix("http://")
    site = (DEPLOY / "nginx.conf").read_text().replace("graphlathe:8080", upstream)
    if stock:
        site = f"server {{ listen 80; location / {{ proxy_pass {daemon.url}; }} }}"
    site = site.replace("listen 80", f"listen 127.0.0.1:{port}")
    paths = " ".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(
        f"user root root; daemon off; master_process off; pid {folder}/nginx.pid; events {{}}\n"
        f"http {{ access_log off; {paths} proxy_read_timeout 1s;\n{site} }}"
    )
    proxy = Client(f"http://127.0.0.1:{port}")

    def answers():
        with suppress(OSError):
            return proxy.get("/healthz").ok

    with subprocess.Popen([tool("nginx"), "-e", folder / "nginx.log", "-c", folder / "nginx.conf"]) as process:
        try:
            eventually(answers, "nginx", seconds=20)
            yield proxy
        finally:
            process.kill()


def test_nginx_passes_large_bodies_long_waits_and_events(local, tmp_path):
    large, patient = bytes(5 << 20), {"Prefer": "wait=2"}
    with local.daemon("--workers", 0) as daemon:
        with nginx(tmp_path, daemon, stock=True) as stock:
            assert stock.optimize(large, ASYNC).status_code == 413
            assert stock.optimize(numbered(1), patient).status_code == 504
        with nginx(tmp_path, daemon) as proxy:
            job = proxy.optimize(large, patient | {"Origin": proxy.url}).json()
            assert job["files"][0]["bytes"] == len(large)
            with proxy.get(f"/jobs/{job['id']}/events", stream=True, timeout=10) as events:
                assert next(events.iter_lines(chunk_size=1)) == b"event: progress"
            problem(proxy.get("/jobs", headers={"Origin": "https://elsewhere.test"}), 403)
            assert proxy.get("/metrics").status_code == 404
    with local.daemon() as daemon, nginx(tmp_path, daemon) as proxy:
        assert number_in(proxy.post("/optimize", iter([numbered(2)])).content) == 2


def test_every_setting_in_the_deployment_files_exists(graphlathe):
    flags = re.findall(r"^  --([a-z0-9-]+)", graphlathe("serve", "--help").stdout, re.MULTILINE)
    known = {f"GRAPHLATHE_{flag.upper().replace('-', '_')}" for flag in flags}
    files = [ROOT / "Dockerfile", *(path for path in DEPLOY.rglob("*") if path.is_file())]
    used = {name for path in files for name in re.findall(r"GRAPHLATHE_\w+", path.read_text())}
    assert used and used <= known


def test_kubernetes_manifests_render():
    rendered = output_of(tool("kustomize"), "build", DEPLOY / "kubernetes/autoscaling")
    objects = {item["kind"]: item for item in yaml.safe_load_all(rendered)}
    assert set(objects) == {"ConfigMap", "Service", "Deployment", "PodDisruptionBudget", "ScaledObject"}
    pod = objects["Deployment"]["spec"]["template"]
    assert objects["Service"]["spec"]["selector"] == pod["metadata"]["labels"]
    assert objects["PodDisruptionBudget"]["spec"]["selector"]["matchLabels"] == pod["metadata"]["labels"]
    assert (
        pod["spec"]["containers"][0]["envFrom"][0]["configMapRef"]["name"] == objects["ConfigMap"]["metadata"]["name"]
    )
    assert int(objects["ConfigMap"]["data"]["GRAPHLATHE_DRAIN"][:-1]) < pod["spec"]["terminationGracePeriodSeconds"]


@pytest.mark.parametrize("name", ["compose.yaml", "compose.cluster.yaml"])
def test_compose_files_resolve(name):
    secrets = {"POSTGRES_PASSWORD": "one", "MINIO_PASSWORD": "two"}
    command = (tool("docker-compose"), "-f", DEPLOY / name, "config", "--format", "json")
    services = json.loads(output_of(*command, env=os.environ | secrets))["services"]
    assert [port["host_ip"] for service in services.values() for port in service.get("ports", [])] == ["127.0.0.1"]


def test_alert_rules_fire_and_name_metrics_that_exist(daemon):
    output_of(tool("promtool"), "test", "rules", DEPLOY / "prometheus/alerts_test.yaml")
    daemon.optimize(numbered(1))
    output_of(tool("promtool"), "check", "metrics", input=daemon.get("/metrics").text)
    queries = "".join(
        (DEPLOY / name).read_text() for name in ("prometheus/alerts.yaml", "kubernetes/autoscaling/scaled-object.yaml")
    )
    assert set(re.findall(r"graphlathe_(\w+)", queries)) <= {name.split("{")[0] for name in daemon.metrics()}


def test_the_systemd_unit_is_valid(tmp_path):
    unit = tmp_path / "graphlathe.service"
    unit.write_text((DEPLOY / unit.name).read_text().replace("/usr/local/bin/graphlathe", str(BINARY)))
    done = subprocess.run([tool("systemd-analyze"), "verify", unit], capture_output=True, text=True)
    assert done.returncode == 0 and unit.name not in done.stderr, done.stderr
