"""What a record or a report may keep of text that could hold a secret.

Where the text has a form, only its known parts are kept. Error text has none, and is searched.
"""

import errno
import html
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import quote, unquote, urlsplit

REDACTED = "[redacted]"
MIN_SECRET_LENGTH = 8  # a shorter one, such as the dummy key 0, occurs inside words by chance

_HOST = r"(?:\[[\w:.%]+\]|[\w.{}-]+)(?::\d{1,5})?"
_HOSTS = rf"{_HOST}(?:,{_HOST})*"
_PATH = r"(?:[\w./\\+~$%{}-]| (?!-))*"
_LUSTRE_NODE = r"[\w.-]+@(?:tcp|o2ib|gni|kfi|efa|lo)\d*"
_PLAIN_SOURCE = re.compile(rf"/(?!/)[\w./:+-]*|{_LUSTRE_NODE}(?:[,:]{_LUSTRE_NODE})*:/{_PATH}")
_NFS_EXPORT = rf"{_HOST}:/[\w./@+-]*"
# These take no login, so an @ is a part of the path: a snapshot, or a NAS's subvolume.
_SOURCES_WITH_AN_AT = {"zfs": r"[\w./-]+@[\w.:-]+", "nfs": _NFS_EXPORT, "nfs4": _NFS_EXPORT}
_HOST_AND_PATH = re.compile(
    rf"(?:[\w+.-]+:)?//(?:{_HOSTS})?(?:/{_PATH})?|:?{_HOSTS}(?:[:/]{_PATH})?"
)
_SCHEME = re.compile(r"(?:\w+#)?((?:[\w+.-]+:)?//)|")
_RCLONE_OPTIONS = re.compile(r"^(:?[\w.-]+),[\w,-]+=.*:", re.S)
_OPTION = re.compile(r"[?&;,# ][\w.-]+=")
# Read as a file's path, a URL loses one of its slashes.
_URL_START = r"(?i)(?<![\w+])([a-z][\w+]*(?=://)|https?|s3|gs|az|ftp)://?"
_URL_IN_A_VALUE = re.compile(rf"{_URL_START}(.+)", re.S)
_URL_IN_PROSE = re.compile(rf"{_URL_START}(\S*[\w\]/=])")
_LOGIN = re.compile(r"(?<![^\s=])[^\s=:]+:\S*@(?=(?:[a-zA-Z]|\d+\.)[\w.-]*:?/)")
_SECRET_NAME = r"(?:pass(?:word|wd)|secret|token|(?:api|access|account|secret)[_-]?key)"
# "cannot read secret: Permission denied" names a file, and labels nothing.
_OS_ERRORS = "|".join(re.escape(os.strerror(number)) for number in errno.errorcode)
_BASIC_LOGIN = r"""Authorization["']?: ["']?Basic """
_LABEL = rf"""(?<!/){_SECRET_NAME}["']?(?:=|: ?+(?!{_OS_ERRORS}))|\bBearer |{_BASIC_LOGIN}"""
_LABELLED = re.compile(rf"""(?i)({_LABEL})("[^"]*"|'[^']*'|\S+)""")


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# The names whose values are kept, as they bear on speed and hold no secret.
_MOUNT_OPTIONS = _names("""
    ro rw sync dirsync noatime nodiratime relatime lazytime nosuid nodev noexec dax discard
    data commit barrier nobarrier stripe errors nodelalloc dioread_nolock journal_async_commit
    inode32 inode64 logbufs logbsize sunit swidth allocsize largeio noquota usrquota prjquota
    compress ssd nossd nodatacow nodatasum autodefrag space_cache
    size nr_inodes huge pagesize noswap volatile metacopy
    vers rsize wsize bsize rasize hard soft softerr proto port nconnect max_connect timeo retrans
    sec xprtsec ac noac actimeo acregmin acregmax acdirmin acdirmax nocto lookupcache nordirplus
    fsc nolock local_lock cache seal multichannel max_channels rdma msize trans
    flock localflock noflock checksum nochecksum lazystatfs encrypt
    max_read blksize allow_other default_permissions
""")
_SAMPLING_NUMBERS = _names("""
    temperature top_p top_k min_p top_a typical_p seed n best_of use_beam_search length_penalty
    frequency_penalty presence_penalty repetition_penalty repeat_penalty repeat_last_n
    mirostat mirostat_tau mirostat_eta logprobs top_logprobs prompt_logprobs
    max_tokens max_completion_tokens max_new_tokens min_tokens ignore_eos skip_special_tokens
    cache_prompt
""")
_SAMPLING_TEXTS = _names("stop stop_token_ids logit_bias reasoning_effort verbosity service_tier")
_API_PATHS = _names("v1 v1beta v2 api openai models deployments inference")


def origin(url: str) -> str:
    """Its scheme, host and port."""
    scheme, _, rest = url.strip().partition("://")
    place = re.split(r"[/?#]", _after_the_login(rest))[0]
    is_sound = re.fullmatch(r"[\w+.-]+", scheme) and re.fullmatch(_HOST, place)
    # An @ in the path may as well end a password that has a slash in it.
    is_ambiguous = "/" in rest.rpartition("@")[0]
    return f"{scheme}://{place}" if is_sound and not is_ambiguous else REDACTED


def mount_source(source: str, filesystem: str) -> str:
    """Its host and path."""
    own_form = _SOURCES_WITH_AN_AT.get(filesystem)
    has_no_login = _PLAIN_SOURCE.fullmatch(source) or (own_form and re.fullmatch(own_form, source))
    if has_no_login or not source:
        return source
    source = _RCLONE_OPTIONS.sub(r"\1:", source)
    scheme = _SCHEME.match(source)
    assert scheme is not None
    place = re.split(r"[?#;=]", _after_the_login(source[scheme.end() :]))[0]
    kept = (scheme[1] or "") + place
    return kept if place and _HOST_AND_PATH.fullmatch(kept) else REDACTED


def _after_the_login(address: str) -> str:
    """Up to any options. A password may hold any character, so the last @ ends it."""
    place, *options = _OPTION.split(address, maxsplit=1)
    return "" if "@" in "".join(options) else place.rpartition("@")[2]


def mount_options(options: Iterable[str]) -> list[str]:
    known = (one for one in options if one.partition("=")[0] in _MOUNT_OPTIONS)
    return [one for one in known if re.fullmatch(r"\w+(=[\w.:-]+)?", one)]


def sampling(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The values of known sampling parameters, and the names of the others."""

    def is_known(name: str, value: object) -> bool:
        is_a_number = value is None or isinstance(value, int | float)
        return name in _SAMPLING_TEXTS or (is_a_number and name in _SAMPLING_NUMBERS)

    return {
        name: value if is_known(name, value) else REDACTED for name, value in parameters.items()
    }


def settings(value: Any, key: str = "") -> Any:
    """Resolved settings, as built-in types."""
    if isinstance(value, dict):
        table = sampling(value) if key == "sampling" else value
        return {name: settings(one, name) for name, one in table.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(settings, value))
    if isinstance(value, str):
        return origin(value) if key == "base_url" else _with_origins(value)
    return value


def arguments(words: Sequence[str]) -> list[str]:
    """iopath's own command line."""
    kept = []
    for before, word in zip(["", *words], words, strict=False):
        flag, equals, value = word.partition("=")
        if before in _FREE_FORM:
            kept.append(_FREE_FORM[before](word))
        elif equals and flag in _FREE_FORM:
            kept.append(f"{flag}={_FREE_FORM[flag](value)}")
        else:
            kept.append(_with_origins(word))
    return kept


def _sampling_json(text: str) -> str:
    with suppress(ValueError, TypeError):
        return json.dumps(sampling({**json.loads(text)}))
    return REDACTED


_FREE_FORM: dict[str, Callable[[str], str]] = {
    "--base-url": origin,
    "--additional-sampling-params": _sampling_json,
    "--metadata": lambda _pairs: REDACTED,
}


def request_secrets(url: str, key: str | None, parameters: Mapping[str, Any]) -> list[str]:
    """What a request carries that no record keeps, and that a server may say back."""
    segments = (one for one in urlsplit(url).path.split("/") if one not in _API_PATHS)
    kept = sampling(parameters)
    unknown = [value for name, value in parameters.items() if kept[name] == REDACTED]
    return list(filter(None, (key, *segments, *_texts_in(unknown))))


def model_name(name: str, key: str | None) -> str:
    """A server that loads its weights from a URL lists that as their name."""
    if re.search(r"://.*(:.*@|\?)", name):
        return origin(name)
    return name.replace(key, REDACTED) if key and len(key) >= MIN_SECRET_LENGTH else name


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for one in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(one)
    elif isinstance(value, str) or len(str(value)) >= MIN_SECRET_LENGTH:
        yield str(value)


def error_text(text: str, secrets: Iterable[str] = ()) -> str:
    """What a server, a library or the user's code said. The environment's secrets are known."""
    exported = (
        value
        for name, value in os.environ.items()
        if re.search(rf"{_SECRET_NAME}$", name, re.I) and len(value) >= MIN_SECRET_LENGTH
    )
    text = _without(_with_origins(text, _URL_IN_PROSE), [*secrets, *exported])
    return _LABELLED.sub(rf"\1{REDACTED}", text)


def _with_origins(text: str, urls: re.Pattern[str] = _URL_IN_A_VALUE) -> str:
    return _LOGIN.sub("", urls.sub(lambda url: origin(f"{url[1]}://{url[2]}"), text))


def _without(text: str, secrets: list[str]) -> str:
    """However each was escaped or cut short."""
    forms = {form for secret in secrets for form in _spellings(secret)}
    for form in sorted(forms, key=len, reverse=True):
        alone = rf"(?<![\w.-]){re.escape(form)}(?![\w-]|\.\w)"
        text = re.sub(re.escape(form) if len(form) >= MIN_SECRET_LENGTH else alone, REDACTED, text)
    whole = "\n".join(forms).lower()
    piece = rf"[^\W_]{{{MIN_SECRET_LENGTH},}}"
    return re.sub(piece, lambda word: REDACTED if word[0].lower() in whole else word[0], text)


def _spellings(secret: str) -> tuple[str, ...]:
    in_a_url = *(quote(secret, safe, errors="replace") for safe in ("", "/")), unquote(secret)
    return secret, *in_a_url, html.escape(secret), json.dumps(secret)[1:-1], repr(secret)[1:-1]
