import html
import json
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from iopath_bench.core import redaction
from iopath_bench.core.redaction import REDACTED


@pytest.mark.parametrize(
    ("source", "kept"),
    [
        ("me:hunter2@host:/data", "host:/data"),
        ("//me:hunt/er2@host/share", "//host/share"),
        ("//me:hunt@er2@host/share", "//host/share"),
        ("//me:hunt?er#2@host/share", "//host/share"),
        ("//CORP\\me%hunter2@host/share", "//host/share"),
        (":s3,secret_access_key=hunter2:bucket", ":s3:bucket"),
        (":s3,env_auth,secret_access_key='hunt:er@2':bucket/set", ":s3:bucket/set"),
        ("remote,url='https://me:hunter2@host':folder", "remote:folder"),
        ("curlftpfs#ftp://me:hunter2@host/pub", "ftp://host/pub"),
        ("redis://:hunter2@host:6379/1", "redis://host:6379/1"),
        ("https://host/container?sv=2024&sig=hunter2", "https://host/container"),
        ("https://host/container?hunter2", "https://host/container"),
        ("//host/share,password=hunter2", "//host/share"),
        ("//host/share;pwd=hunter2", "//host/share"),
        ("//host/share,password=hunt@er2", REDACTED),
        ("s3://AKIA:hunter2/bucket", REDACTED),
        ("AKIA:hunter2:bucket", REDACTED),
        ("mount-tool --key hunter2", REDACTED),
    ],
)
def test_a_mounts_source_keeps_only_its_host_and_path(source, kept):
    assert redaction.mount_source(source, "fuse") == kept


@pytest.mark.parametrize(
    ("filesystem", "source"),
    [
        ("ext4", "/dev/disk/by-path/pci-0000:3b:00.0-nvme-1"),
        ("tmpfs", "tmpfs"),
        ("nfs4", "[fd00::1]:/export/data"),
        ("nfs4", "fs-0a1.efs.us-east-1.amazonaws.com:/"),
        ("nfs4", "nas:/volume1/@data/sets"),
        ("cifs", "//server/Team Data$"),
        ("ceph", "10.0.0.1:6789,10.0.0.2:6789:/volumes/a"),
        ("lustre", "10.0.0.1@o2ib,10.1.0.1@tcp1:10.0.0.2@o2ib:/scratch"),
        ("zfs", "tank/data@monday"),
        ("fuse.rclone", "s3{AbCdE}:bucket/set"),
        ("9p", "C:\\"),
    ],
)
def test_an_ordinary_source_is_kept_whole(filesystem, source):
    assert redaction.mount_source(source, filesystem) == source


@given(
    st.lists(st.text(":/@?#,;=&% '\"\\a1", max_size=3), min_size=3, max_size=3),
    st.sampled_from(["me:{}@host:/data", "//me:{}@host/share", "https://me:{}@host/dav"]),
)
def test_no_part_of_any_password_is_kept(marks, address):
    text = address.format("{}XX{}XX{}".format(*marks))
    assert "XX" not in redaction.mount_source(text, "fuse") + redaction.origin(text)
    assert "XX" not in redaction.arguments(["--base-url", text])[1]


def test_only_known_mount_options_are_kept():
    given = ["rw", "nconnect=8", "vers=4.2", "auth=hunter2", "hunter2", "sec=me:hunter2@host"]
    assert redaction.mount_options(given) == ["rw", "nconnect=8", "vers=4.2"]


@pytest.mark.parametrize(
    ("typed", "kept"),
    [
        (["--base-url", "http://[::1]:80/hunter2/v1"], ["--base-url", "http://[::1]:80"]),
        (["--base-url=host/hunter2"], [f"--base-url={REDACTED}"]),
        (["--metadata", "hunter2=1", "--json"], ["--metadata", REDACTED, "--json"]),
        (
            ['--additional-sampling-params={"top_p": 0.5, "stop": ["."], "pin": 7, "seed": "x"}'],
            [
                "--additional-sampling-params="
                + json.dumps({"top_p": 0.5, "stop": ["."], "pin": REDACTED, "seed": REDACTED})
            ],
        ),
        (["--data=s3://id:hunter 2@bucket/set"], ["--data=s3://bucket"]),
        (["--scratch", "/home/https:/host/hunter2"], ["--scratch", "/home/https://host"]),
        (["storage", "me:hunter2@host:/data"], ["storage", "host:/data"]),
    ],
)
def test_free_form_arguments_keep_only_their_known_parts(typed, kept):
    assert redaction.arguments(typed) == kept


def test_ordinary_arguments_are_kept_whole():
    typed = ["bench", "train", "--model", "timm:vit@224,a/b.py:f@32,c/d.py:g", "--out=a@b/c.json"]
    assert redaction.arguments(typed) == typed


@pytest.mark.parametrize("spell", [str, repr, json.dumps, quote, html.escape, lambda s: s[:12]])
def test_a_secret_is_found_however_it_is_said_back(spell):
    secret = "Zq7wXv9Kp2mN'\"/é&Lr4"
    said = redaction.error_text(f"bad value {spell(secret)} in the request", [secret])
    assert ("Zq7w" in said, "Lr4" in said) == (False, False)
    assert said.startswith("bad value ")
    assert said.endswith(" in the request")


@pytest.mark.parametrize(
    ("said", "kept"),
    [
        ("403 for url: (https://host/f?sig=hunter2).", "403 for url: (https://host)."),
        ("cannot reach postgres://me:hunter2", f"cannot reach {REDACTED}"),
        ("login failed: password=hunter2", f"login failed: password={REDACTED}"),
        ("{'api_key': 'hunter 2', 'n': 1}", f"{{'api_key': {REDACTED}, 'n': 1}}"),
        ("hf_exported was refused", f"{REDACTED} was refused"),
        ("cannot read secret: Permission denied.", "cannot read secret: Permission denied."),
        ("/etc/passwd: it is no program.", "/etc/passwd: it is no program."),
        ("password: hunter2", f"password: {REDACTED}"),
        ("Authorization: Basic aHVudGVyMg==", f"Authorization: Basic {REDACTED}"),
        ("KeyError: 'label', with max_tokens=5", "KeyError: 'label', with max_tokens=5"),
    ],
)
def test_error_text_loses_urls_labelled_values_and_exported_secrets(monkeypatch, said, kept):
    monkeypatch.setenv("HF_TOKEN", "hf_exported")
    assert redaction.error_text(said) == kept


def test_a_short_secret_is_blanked_only_where_it_stands_alone():
    said = redaction.error_text("0 is no key for qwen-0.5b at 127.0.0.1:8000", ["0"])
    assert said == f"{REDACTED} is no key for qwen-0.5b at 127.0.0.1:8000"


@pytest.mark.parametrize(
    ("name", "kept"),
    [
        ("s3://bucket/llama", "s3://bucket/llama"),
        ("https://store/llama.gguf?sig=hunter2", "https://store"),
        ("llama for sk-hunter2", f"llama for {REDACTED}"),
    ],
)
def test_a_models_name_is_kept_unless_it_holds_a_secret(name, kept):
    assert redaction.model_name(name, "sk-hunter2") == kept
