"""ruamel's parser, which takes long to import."""

from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.scanner import Scanner


class _Scanner(Scanner):
    def scan_to_next_token(self) -> None:
        """YAML 1.2 allows a tab wherever it does not indent; ruamel allows one only inside brackets."""
        super().scan_to_next_token()
        while self.reader.peek() == "\t":
            blanks = 1
            while self.reader.peek(blanks) in " \t":
                blanks += 1
            if self.allow_simple_key and self.reader.peek(blanks) not in "#\r\n\0":
                return
            self.reader.forward(blanks)
            super().scan_to_next_token()


def events(text: str) -> Iterator[Any]:
    yaml = YAML(typ="safe", pure=True)
    yaml.Scanner = _Scanner
    yield from yaml.parse(text)
