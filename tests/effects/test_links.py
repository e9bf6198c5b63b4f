"""The hosts that a text leads to."""

import pytest

from planchain._effects.links import host_of, hosts_of_links
from planchain_schemas import Malformed


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        ("No link, e.g. in report.docx of 12.05.2027, for bob.smith@corp.example.", ""),
        ("See https://A.example/x?u=b.example.", "a.example"),
        (
            "[a](https://a.example/x)(https://b.example) and (https://c.example), https://d.example.",
            "a.example b.example c.example d.example",
        ),
        ("See www.a.example, b.example/x or...c.example", "b.example c.example www.a.example"),
        ("https://a.example/,https://b.example", "a.example b.example"),
        ("https://a.example,b.example", "a.example b.example"),
        ("[x](https://a.example/x)b.example", "a.example b.example"),
        ('<img src="//a&#46;example/x"> https:b.example \\\\c.example/share', "a.example b.example c.example"),
        ("a\\.example b\u200b.example c\u3002example \uff44.example", "a.example b.example c.example d.example"),
        ("me@a.example/leak and 10.0.0.1 and http://0x7f.1", "10.0.0.1 127.0.0.1 a.example"),
        (
            "\u201chttps://a.example\u201d, _https://b.example_, https://c.example\u2014see",
            "a.example b.example c.example",
        ),
        ("Ask bob@a.example: he knows. Or is it bob@b.example?", ""),
        ("me@a.example?d=1 me@b.example:81 www.c.example@ d", "a.example b.example www.c.example"),
        ("https://a.example&sol;.b.example", "a.example b.example"),
        ("https://a.example\\.b.example", "a.example a.example.b.example b.example"),
        ('<a href="https://a.example\n.c\no">', "a.example a.example.co"),
        ("<img src = ' h\nttps:/\t/a.c\no'>", "a.co"),
        ('<a href="https://a.example" title="https://b.example is near">bob@c.example</a>', "a.example b.example"),
        ("/" * 50 + "a.example " + "/" * 50, "a.example"),
        ("b\u00fccher.example", "xn--bcher-kva.example"),
    ],
)
def test_every_link_is_found(text, hosts):
    assert hosts_of_links(text) == tuple(hosts.split())


@pytest.mark.parametrize(
    "text",
    [
        "https://a.example@b.example/",
        "https://a.example'x@b.example",
        "https://a.example\\.x\\b.example",
        "http://[::zz]/",
        "https://a.example\uff0f@b.example",
        "https://a.example&sol;@b.example",
        '<a href="https://a.example x@b.example">',
        "<a href='https://a.example\"x@b.example'>",
        '<a x="y=" href="https://a.example>x@b.example">',
        "[x](<https://a.example x@b.example>)",
        pytest.param("&#" + "1" * 5000, id="a long reference"),
    ],
)
def test_a_link_with_no_certain_host_is_unreadable(text):
    with pytest.raises(Malformed):
        hosts_of_links(text)


def test_a_url_may_lack_its_scheme():
    assert {host_of(url) for url in ("a.example", "A.example./x?u=https://b.example", "http://a.example:8080")} == {
        ("a.example",)
    }
    for text in ("bob@a.example", "a.example b.example", "javascript:alert(1)", ""):
        with pytest.raises(Malformed):
            host_of(text)


def test_only_the_host_of_a_url_must_be_certain():
    assert host_of("https://a.example/projects/group%2Fname/..;x") == ("a.example",)
    with pytest.raises(Malformed):
        host_of("https://a.example%2F.b.example/")
