import html
import json

import pytest

from iopath_bench.core.paste import HostText, split_by_host

LSPCI = """\
17:00.0 3D controller: NVIDIA Corporation AD102GL [L40S] (rev a1)
\tStatus: Cap+ >TAbort- <TAbort-
\tCapabilities: [70] Express (v2) Endpoint, MSI 00
\t\tLnkSta:\tSpeed 16GT/s, Width x16
00: de 10 b0 20 06 04
10: 00 00 00 00 0c 00
"""
FIO = """\
job1: (g=0): rw=read, bs=(R) 4096B-4096B, ioengine=libaio, iodepth=16
...
fio-3.36
Starting 1 process

job1: (groupid=0, jobs=1): err= 0: pid=2210: Tue Mar  4 09:12:40 2025
  read: IOPS=6100, BW=23.8MiB/s (25.0MB/s)(1430MiB/60000msec)
     | 99.00th=[   44], 99.90th=[  120]

Run status group 0 (all jobs):
   READ: bw=23.8MiB/s (25.0MB/s), io=1430MiB (1499MB), run=60000-60000msec
  nvme0n1: ios=366000/0, merge=0/0
"""
OUTPUTS = {
    "lspci": LSPCI,
    "fio": FIO,
    "fio's total": "   READ: bw=23.8MiB/s (25.0MB/s), io=1430MiB (1499MB), run=60000-60000msec\n",
    "fio's JSON": '{\n  "fio version" : "fio-3.36",\n  "directory" : "C:\\\\_x"\n}\n',
    "fio's terse": "3;fio-3.36;job1;0;0;1464320;24405\n",
    "one register": "\t\tLnkSta:\tSpeed 16GT/s, Width x16\n",
    "nvidia-smi": "GPU 00000000:17:00.0\n    PCI\n        Bus Id   : 00000000:17:00.0\n",
    "CSV": "timestamp, pcie.link.gen.current\n2025/03/04 09:12:40.123, 00000000:17:00.0, 4\n",
    "CSV with names": "NVIDIA A100, 0 %, [N/A], 00000000:17:00.0, 4\n",
    "kernel": "pci 0000:4b:00.0: [1344:51c3] type 00 class 0x010802\n",
}
each_output = pytest.mark.parametrize("output", OUTPUTS.values(), ids=OUTPUTS)


def prefixed(prefix, text):
    return "".join(prefix + line for line in text.splitlines(True))


def trimmed(paste):
    return [(part.host, part.text.strip("\n")) for part in split_by_host(paste)]


@each_output
def test_clean_output_is_left_as_it_is(output):
    for text in (output, output.rstrip()):
        assert split_by_host(text) == [HostText(None, text)]


@each_output
@pytest.mark.parametrize(
    "prefix",
    [
        "> ",
        "> > ",
        "09:12:40 ",
        "[2025-03-04T09:12:40.123Z] ",
        "2025-03-04T09:12:40.1234567Z ",
        "2025-03-04T09:12:40.123456789+01:00 stdout F ",
        "burn-in\tRun checks\t2025-03-04T09:12:40.1234567Z ",
        "2025-03-04 09:12:40,123 - checks - INFO - ",
        "2025-03-04 09:12:40 [INFO] ",
        "I0304 09:12:40.123456       1 main.go:52] ",
        "[    2.418870] ",
        "[Tue Mar  4 09:12:40 2025] ",
        "Mar 04 09:12:40 ",
    ],
)
def test_a_prefix_that_names_no_host_is_taken_off(prefix, output):
    assert split_by_host(prefixed(prefix, output)) == [HostText(None, output)]


@each_output
@pytest.mark.parametrize(
    ("prefix", "name"),
    [
        ("trn0{}: ", "trn0{}"),
        ("10.0.0.{}: ", "10.0.0.{}"),
        ("> trn{}.example.org: [    2.418870] ", "trn{}.example.org"),
        ("2025-03-04T09:12:40Z trn{}: ", "trn{}"),
        (" {}: ", "task {}"),
        ("[1,{}]<stdout>:", "rank {}"),
        ("[pod/check-{}/main] 2025-03-04T09:12:40Z ", "check-{}"),
        ("check-{}  | ", "check-{}"),
        ("dumps/trn{}.txt:", "trn{}"),
        ("Mar  4 09:12:40 trn{} check.sh[311]: ", "trn{}"),
    ],
)
def test_interleaved_lines_go_to_their_hosts(prefix, name, output):
    paste = "".join(prefix.format(n) + line for line in output.splitlines(True) for n in (2, 1))
    assert split_by_host(paste) == [HostText(name.format(n), output) for n in (2, 1)]


@pytest.mark.parametrize("output", [LSPCI, FIO], ids=["lspci", "fio"])
@pytest.mark.parametrize(
    "heading",
    [
        "----------------\n{}\n----------------",
        "---------------\n{} (1)\n---------------",
        "---------------\n\n{}\n\n---------------",
        "{} | CHANGED | rc=0 >>",
        "[1] 09:12:40 [SUCCESS] {}",
        "=== {} ===",
        "==> dumps/{}.txt <==",
        "{}:",
    ],
)
def test_a_heading_names_the_host_of_what_follows(heading, output):
    paste = "".join(f"{heading.format(host)}\n{output}" for host in ("trn2", "trn1"))
    assert trimmed(f"See below.\n{paste}") == [(host, output[:-1]) for host in ("trn2", "trn1")]


@pytest.mark.parametrize(
    "prompt", ["root@{}:~# ", "[me@{} tmp]$ ", "(base) me@{}:/a b$ ", "me@login:~$ ssh -q {} "]
)
def test_a_prompt_names_the_host_of_what_follows(prompt):
    parts = split_by_host("".join(f"{prompt.format(host)}lspci\n{LSPCI}" for host in "ab"))
    assert [part.host for part in parts] == ["a", "b"]
    assert all(part.text.startswith("$ ") and part.text.endswith(LSPCI) for part in parts)


def test_a_playbooks_json_gives_the_output_once():
    result = {"out": {"cmd": "fio", "stdout": FIO, "stdout_lines": FIO.splitlines()}}
    paste = f"TASK [debug] ****\nok: [alpha] => {json.dumps(result, indent=4)}\n"
    assert trimmed(paste) == [("alpha", FIO[:-1])]


@pytest.mark.parametrize(
    "failure",
    [
        "trn2: bash: lspci: command not found",
        "root@trn2:~# lspci -vv\nbash: lspci: command not found",
        "pdsh@login: trn2: ssh exited with exit code 255",
        'trn2 | UNREACHABLE! => {\n  "msg": "timed out"\n}',
    ],
)
def test_a_host_that_failed_is_kept_and_the_login_node_is_not(failure):
    paste = f"Note: see below\nme@login:~$ run lspci\n{prefixed('trn1: ', LSPCI)}{failure}\n"
    first, second = split_by_host(paste)
    assert (first, second.host) == (HostText("trn1", f"$ run lspci\n{LSPCI}"), "trn2")


def test_syslog_lines_among_a_machines_output_stay_with_it():
    paste = f"{LSPCI}Mar  4 09:12:40 localhost kernel: {OUTPUTS['kernel']}"
    assert split_by_host(paste) == [HostText(None, LSPCI + OUTPUTS["kernel"])]


@pytest.mark.parametrize(
    "paste",
    [
        f"```console\n{LSPCI}```\n",
        f"{{code:bash}}{LSPCI}{{code}}\n",
        f"[CODE]{LSPCI}[/CODE]\n",
        f'<pre class="x"><code>{html.escape(LSPCI)}</code></pre>\n',
        html.escape(LSPCI).replace(" ", "&nbsp;").replace("\n", "<br>\n"),
        LSPCI.replace("LnkSta:", "\x1b[01;31mLnkSta\x1b[m\x1b[K:"),
        LSPCI.replace("Width x16", "**Width x16**").replace("[", "\\["),
        "".join(
            json.dumps({"log": line, "stream": "stdout"}, separators=",:") + "\n"
            for line in LSPCI.splitlines(True)
        ),
    ],
    ids=range(8),
)
def test_markup_is_taken_off(paste):
    assert trimmed(paste) == [(None, LSPCI[:-1])]


@pytest.mark.timeout(20)
def test_a_long_list_in_prose_is_not_slow():
    assert split_by_host("a, " * 500) == [HostText(None, "a, " * 500)]
