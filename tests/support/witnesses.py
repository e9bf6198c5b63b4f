"""Real witnesses on loopback, and a ledger that asks them."""

import http.client
import json
import time
from contextlib import closing

from typer.testing import CliRunner

from planchain._cli import build_app as build_cli
from planchain._http.witness.app import build_app
from planchain._http.witness.witness import Witness
from planchain_verifier import Trust

from .servers import ThreadApp


def cli(*words, status=0):
    result = CliRunner().invoke(build_cli(), [str(word) for word in words], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout) if "--json" in words else result.output


class ThreadWitness(ThreadApp):
    """`wrap` may put an ASGI application in front of it."""

    def __init__(self, folder, trust_text, *, clock=time.time, wrap=lambda app: app):
        self.witness = Witness(folder, folder.name, [Trust.parse(trust_text)], clock)
        self.key = self.witness.key
        super().__init__(wrap(build_app(self.witness)))

    def serve(self, location, query=""):
        return cli("witness", "add", self.key, self.url + query, "--db", location)

    def post(self, body):
        """The status, the content type and the text of the answer."""
        with closing(http.client.HTTPConnection(self.url.removeprefix("http://"), timeout=60)) as connection:
            connection.request("POST", "/add-checkpoint", body)
            response = connection.getresponse()
            return response.status, response.headers["content-type"], response.read().decode()

    def close(self):
        super().close()
        self.witness.close()
