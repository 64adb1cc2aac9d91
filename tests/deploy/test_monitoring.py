"""The shipped queries, asked of a real Prometheus that scrapes node_exporter and a live watch."""

import json
import sys
from contextlib import ExitStack
from urllib.parse import urlencode

import pytest
import yaml

from benchmarks.rigs import absent_nvml
from benchmarks.rigs.running import PROJECT, finish, wait_until
from benchmarks.rigs.servers import fetch, free_port, program, running
from benchmarks.rigs.watch_cases import JOBS
from iopath_bench import save_record
from iopath_bench.audit.judge.checks import Attempt
from iopath_bench.audit.judge.outcomes import Stop
from tests.support.nodes import judged, measured, server

MONITORING = PROJECT / "deploy/monitoring"
ODD_NAME = 'a "sick"\\ node\n'


def write_textfiles(iopath, folder):
    hung = Attempt([], Stop("it hung."))
    sick = judged(measured(ODD_NAME, server(slow_gpu=(4, 8)), read=1e9), host=hung)
    for number, audit in enumerate([sick, judged(measured("a")), judged(measured("b"))]):
        save_record(audit, folder / "audit.json")
        iopath("report", folder / "audit.json", "--out", folder / f"{number}.prom")


def start_prometheus(stack, folder, targets):
    job = {
        "job_name": "nodes",
        "static_configs": [{"targets": [f"127.0.0.1:{n}" for n in targets]}],
    }
    settings = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(MONITORING / "alerts.yml")],
        "scrape_configs": [job],
    }
    (folder / "prometheus.yml").write_text(yaml.safe_dump(settings))
    flags = [
        "--config.file=prometheus.yml",
        f"--web.listen-address=127.0.0.1:{(port := free_port())}",
    ]
    stack.enter_context(
        running(program("prometheus"), *flags, "--storage.tsdb.path=data", cwd=folder)
    )

    def ask(query):
        reply = fetch(port, f"/api/v1/query?{urlencode({'query': query})}")
        return json.loads(reply)["data"]["result"] if reply else []

    return ask


@pytest.mark.slow
def test_every_alert_and_panel_finds_its_data(iopath, tmp_path):
    exporter = program("prometheus-node-exporter", "node_exporter")
    program("prometheus")
    write_textfiles(iopath, tmp_path)
    gpu, textfiles, live = absent_nvml.plant(iopath), free_port(), free_port()
    job = [sys.executable, JOBS / "plain.py", "--workers", "1", "--sleep-ms", "20", "--gpu", gpu]
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    [group] = yaml.safe_load((MONITORING / "alerts.yml").read_text())["groups"]
    with ExitStack() as stack:
        watch = iopath.start("watch", "--serve", live, "--", *job, "--seconds", "200")
        stack.callback(finish, watch)
        stack.callback(watch.terminate)
        flags = ["--collector.disable-defaults", "--collector.textfile"]
        flags += [f"--collector.textfile.directory={tmp_path}"]
        stack.enter_context(
            running(exporter, *flags, f"--web.listen-address=127.0.0.1:{textfiles}")
        )
        ask = start_prometheus(stack, tmp_path, [textfiles, live])

        def alerts():
            return {(one["metric"]["alertname"], one["metric"]["host"]) for one in ask("ALERTS")}

        names = {rule["alert"] for rule in group["rules"]}
        wait_until(lambda: {name for name, _ in alerts()} == names, 120)
        assert {name for name, _ in alerts()} == names
        assert {name for name, host in alerts() if host in "ab"} == {"IopathAuditIsStale"}
        assert ask("node_textfile_scrape_error")[0]["value"][1] == "0"
        for panel in panels:
            query = panel["targets"][0]["expr"].replace("$host", ".*")
            query = query.replace("$__rate_interval", "1m")
            assert wait_until(lambda query=query: ask(query)), panel["title"]
