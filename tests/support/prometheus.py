"""A real Prometheus with the shipped rules, and the Alertmanager that it notifies, on loopback."""

import contextlib
import json
import subprocess
import urllib.error
import urllib.parse
import urllib.request
from dataclasses import dataclass

from tests.support.broker import free_port
from tests.support.deployment import eventually

SCRAPE_EVERY_S = 0.5
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def _get(address, path, **parameters):
    url = f"http://{address}{path}?{urllib.parse.urlencode(parameters)}"
    with _DIRECT.open(url, timeout=30) as response:
        return response.read()


@dataclass(frozen=True)
class Monitoring:
    prometheus: str
    alertmanager: str

    def api(self, path, **parameters):
        try:
            return json.loads(_get(self.prometheus, f"/api/v1/{path}", **parameters))["data"]
        except urllib.error.HTTPError as error:
            raise AssertionError(f"{parameters}: {error.read().decode()}") from None

    def received_alerts(self):
        return json.loads(_get(self.alertmanager, "/api/v2/alerts"))

    def is_ready(self):
        with contextlib.suppress(OSError):
            return all(_get(address, "/-/ready") for address in vars(self).values())


@contextlib.contextmanager
def monitoring(programs, directory, rules, ports):
    """Scrapes the workers on `ports`, all as one job."""
    made = Monitoring(f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}")
    every = f"{SCRAPE_EVERY_S * 1000:.0f}ms"
    workers = [{"targets": [f"127.0.0.1:{port}" for port in ports]}]
    scraping = {
        "global": {"scrape_interval": every, "evaluation_interval": "1s"},
        "rule_files": [str(rules)],
        "scrape_configs": [{"job_name": "workers", "static_configs": workers}],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [made.alertmanager]}]}]},
    }
    routing = {"route": {"receiver": "nobody"}, "receivers": [{"name": "nobody"}]}
    servers = (
        (made.prometheus, scraping, ["--storage.tsdb.path=series"]),
        # With no cluster address, Alertmanager opens no port for its peers.
        (made.alertmanager, routing, ["--storage.path=alerts", "--cluster.listen-address="]),
    )
    with contextlib.ExitStack() as stack:
        for number, (address, config, options) in enumerate(servers):
            path = directory / f"server-{number}.json"
            path.write_text(json.dumps(config))
            options += [f"--config.file={path}", f"--web.listen-address={address}"]
            process = subprocess.Popen(
                [programs[number], *options, "--log.level=warn"], cwd=directory
            )
            stack.enter_context(process)
            stack.callback(process.kill)
        eventually(made.is_ready)
        yield made
