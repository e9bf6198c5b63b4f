"""What `curl` and `wget` fetch, send and save."""

import posixpath
import re
from collections.abc import Callable
from urllib.parse import quote, unquote

from planchain._effects.findings import Unreadable, shown
from planchain._effects.urls import read_url
from planchain_schemas.effects import FetchEffect

from .arguments import Arguments
from .invocation import Context, Site
from .words import Value, as_word, known

_URL_GLOB = re.compile(r"[{}\[\]]")
_SEVERAL_QUERIES = re.compile(r"\{[^{}]*,|\[[0-9A-Za-z]+-")
_IPV6_HOST = re.compile(r"(?<=://)\[[0-9A-Fa-f:.]+\]")
_MEDIA_TYPE = re.compile(r";type=[\w.+-]+/[\w.+-]+\Z")
_METHOD = re.compile(r"[A-Za-z]+")


def _curl(arguments: Arguments, site: Site, context: Context) -> None:
    urls = _fetch([*arguments.operands, *arguments.values("url")], arguments, site, context)
    for url in urls:
        address, _, query = _IPV6_HOST.sub("", url, 1).partition("?")
        if not arguments.has("literal_urls") and (_URL_GLOB.search(address) or _SEVERAL_QUERIES.search(query)):
            raise Unreadable(f"curl expands the brackets in {shown(url)}; write out each URL, or pass `-g`")
        if arguments.has("remote_name"):
            if _last_segment(url) in ("", ".", ".."):
                raise Unreadable("the name that curl would save this under is not certain; choose one with `-o`")
            site.use("write", _last_segment(url))
    for value in arguments.values("output"):
        if "#" in known(value, "the file"):
            raise Unreadable("curl replaces the `#` in an output name; choose a name without one")
        if value != "-":
            site.use("write", value)
    for name in _files_sent(arguments):
        if name != "-":
            site.use("read", name)


def _files_sent(arguments: Arguments) -> list[str]:
    names = []
    for value in arguments.values("data"):
        word = as_word(value)
        if (word if isinstance(word, str) else word.prefix or "@").startswith("@"):
            names.append(known(value, "the data")[1:])
    for word in map(as_word, arguments.values("encoded")):
        text = word.prefix if not isinstance(word, str) and "=" in word.prefix else known(word, "the value")
        if "=" not in text and "@" in text:
            names.append(text.partition("@")[2])
    for text in _texts(arguments, "form"):
        content = _MEDIA_TYPE.sub("", text.partition("=")[2].lstrip())
        is_file = content.startswith(("@", "<"))
        if ";" in content or (is_file and re.search(r'[,"\s]', content)):
            raise Unreadable(f"the form field {shown(text)} is not understood; write `name=@file` or `--form-string`")
        names += [content[1:]] if is_file else []
    names += [text.removeprefix("@") for text in _texts(arguments, "cookie") if _is_cookie_file(text)]
    for text in _texts(arguments, "format"):
        if text.startswith("@") or "%output{" in text:
            raise Unreadable("this `--write-out` format reads or writes a file; use a redirection")
    for text in _texts(arguments, "upload"):
        if _URL_GLOB.search(text):
            raise Unreadable(f"curl expands the brackets in {shown(text)}; upload one file at a time")
        names.append(text)
    return names


def _is_cookie_file(text: str) -> bool:
    return text.startswith("@") or (bool(text) and "=" not in text)


def _wget(arguments: Arguments, site: Site, context: Context) -> None:
    urls = _fetch(arguments.operands, arguments, site, context)
    for value in arguments.values("output"):
        if value != "-":
            site.use("write", _not_from_home(value))
    for role in ("read", "write", "folder"):
        for value in arguments.values(role):
            _not_from_home(value)
    if arguments.has("output", "no_file"):
        return
    folder = (_texts(arguments, "folder") or ["."])[-1]
    for url in urls:
        name = unquote(_last_segment(url))
        if "?" in url or not url.lower().startswith("http") or name in (".", "..") or not name.isprintable():
            raise Unreadable("the name that wget would save this under is not certain; choose one with `-O`")
        site.use("write", posixpath.join(folder or ".", name or "index.html"))


def _last_segment(url: str) -> str:
    path = url.partition("#")[0].partition("?")[0].partition("://")[2].partition("/")[2]
    return posixpath.basename(path)


def _not_from_home(value: Value) -> Value:
    if isinstance(value, str) and value.startswith("~"):
        raise Unreadable(f"wget expands the `~` of {shown(value)} itself; write the full path")
    return value


def _fetch(values: list[Value], arguments: Arguments, site: Site, context: Context) -> list[str]:
    files = site.files
    urls = [known(value, "the URL") for value in values]
    for url in urls if site.directory == context.directories[0] else ():  # once, wherever the shell is
        with files.findings.attempt():
            fetch = read_url(url)
            path = fetch.path + _uploaded_name(fetch, urls, arguments)
            files.repeats |= arguments.has("retries")
            files.findings.add(fetch.model_copy(update={"path": path, **files.marks()}))
    if not all(_METHOD.fullmatch(method) for method in _texts(arguments, "method")):  # it could carry another path
        raise Unreadable("the request method is not a plain word; use one such as GET or POST")
    return urls


def _uploaded_name(fetch: FetchEffect, urls: list[str], arguments: Arguments) -> str:
    """`curl -T` adds the file's name to a URL that ends in a slash."""
    uploads = arguments.values("upload")
    if not uploads or not fetch.path.endswith("/"):
        return ""
    upload = known(uploads[0], "the file")
    if len(urls) > 1 or "?" in urls[0] or "\\" in upload:
        raise Unreadable("where curl would upload this is not certain; end each URL with a file name")
    return "" if upload in ("-", ".") else quote(posixpath.basename(upload))


def _texts(arguments: Arguments, role: str) -> list[str]:
    return [known(value, "the value") for value in arguments.values(role)]


NETWORK_ACTS: dict[str, Callable[[Arguments, Site, Context], None]] = {"curl": _curl, "wget": _wget}
