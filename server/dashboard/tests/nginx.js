// The shipped configuration of nginx, with a certificate made for the test.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { dirname, join } from "node:path";
import { eventually, programPath, ROOT, scratchFile } from "./harness.js";

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

function listens(port) {
  const socket = connect(port, "127.0.0.1");
  return once(socket, "connect").then(
    () => socket.destroy(),
    () => false,
  );
}

export async function startNginx(daemon) {
  const [plain, secure] = [await freePort(), await freePort()];
  const place = (name, contents) => scratchFile(`nginx-${secure}/${name}`, contents);
  const shipped = (name) => readFileSync(join(ROOT, "deploy", name), "utf8");
  const certificate = ["-keyout", place("tls/graphlathe.key"), "-out", place("tls/graphlathe.crt")];
  execFileSync("openssl", [..."req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1".split(" "), ...certificate], {
    stdio: "ignore",
  });
  const folder = dirname(place("graphlathe-tls.conf", shipped("nginx-tls.conf").replace("443", `127.0.0.1:${secure}`)));
  const site = shipped("nginx.conf")
    .replace("graphlathe:8080", new URL(daemon.url).host)
    .replace("listen 80", `listen 127.0.0.1:${plain}`);
  const paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((kind) => `${kind}_temp_path ${folder};`);
  const settings = `daemon off; master_process off; user root root; pid ${folder}/nginx.pid; events {}
    http { access_log off; ${paths.join(" ")}\n${site} }`;
  const server = spawn(programPath("nginx"), ["-e", place("log"), "-c", place("nginx.conf", settings)], {
    stdio: "ignore",
  });
  await eventually(() => {
    if (server.exitCode !== null) throw new Error(`nginx did not start:\n${readFileSync(place("log"))}`);
    return listens(secure);
  });
  return { url: `https://127.0.0.1:${secure}`, plainUrl: `http://127.0.0.1:${plain}`, kill: () => server.kill() };
}
