import socket
import sys

import psutil
import pytest

from benchmarks.rigs.running import finish, wait_until
from benchmarks.rigs.servers import fetch, free_port


def test_the_node_is_served_on_loopback_alone(iopath):
    process = iopath.start("watch", "--serve", port := free_port())
    assert wait_until(lambda: "iopath_node_cpu_seconds_total{" in (fetch(port, "/metrics") or ""))
    sockets = psutil.Process(process.pid).net_connections()
    assert [one.laddr for one in sockets if one.status == "LISTEN"] == [("127.0.0.1", port)]
    process.terminate()
    assert finish(process).code == 130


def test_a_port_in_use_is_refused_before_the_job_starts(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        outcome = cli("watch", "--serve", port, "--", sys.executable, "-c", "print('ran')")
    outcome.assert_error(2, "in use")
    assert outcome.stdout == ""


@pytest.mark.parametrize("address", ["metrics", "70000", "127.0.0.1:"])
def test_a_bad_address_is_refused(cli, address):
    cli("watch", "--serve", address).assert_error(2, "no address to serve on")
