"""Builds the tree of a line from its tokens, with tree-sitter-bash.

That parser's own scanner disagrees with bash about quoting, heredocs and redirections, without reporting an error. So
it sees only a skeleton: operators, reserved words, and one letter for each simple command.
"""

from functools import cache
from typing import TYPE_CHECKING

from planchain._effects.findings import Unreadable
from planchain._effects.limits import check_nesting

from .syntax import COMMAND, Background, Chain, Conditional, Group, Node, Pipeline, Sequence, Token

if TYPE_CHECKING:
    import tree_sitter

_NOT_UNDERSTOOD = "the line is not complete shell syntax; check its operators, brackets and `if … then … fi`"


@cache
def _bash() -> "tree_sitter.Language":
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Language(tree_sitter_bash.language())


def build_tree(tokens: list[Token], depth: int) -> Node:
    if not tokens:
        return Sequence([])
    if [token.text for token in tokens[:3]] == [COMMAND, ";"][: len(tokens)]:
        return Pipeline([tokens[0].command], tokens[0].negated)
    import tree_sitter

    by_offset = {}
    offset = 0
    for token in tokens:
        by_offset[offset] = token
        offset += len(token.text) + 1
    tree = tree_sitter.Parser(_bash()).parse(" ".join(token.text for token in tokens).encode())
    if tree.root_node.has_error:
        raise Unreadable(_NOT_UNDERSTOOD)
    return _Builder(by_offset).sequence(tree.root_node.children, depth)


class _Builder:
    def __init__(self, by_offset: dict[int, Token]) -> None:
        self._by_offset = by_offset

    def sequence(self, nodes: "list[tree_sitter.Node]", depth: int) -> Node:
        check_nesting(depth)
        steps: list[Node] = []
        for node in nodes:
            if node.type == "&" and steps:
                steps[-1] = Background(steps[-1])
            elif node.type != ";":
                steps.append(self._chain(node, depth))
        if not steps:
            raise Unreadable(_NOT_UNDERSTOOD)
        return Sequence(steps)

    def _chain(self, root: "tree_sitter.Node", depth: int) -> Node:
        """Regroups lists and pipelines by bash's precedence, whichever way the parser nested them."""
        pipelines: list[tuple[str, Pipeline]] = []
        operator = ""
        waiting = [root]
        while waiting:
            node = waiting.pop()
            if node.type in ("list", "pipeline"):
                waiting.extend(reversed(node.children))
            elif node.type in ("&&", "||", "|"):
                operator = node.type
            else:
                if operator != "|":
                    pipelines.append((operator, Pipeline([], negated=self._token(node).negated)))
                pipelines[-1][1].stages.append(self._stage(node, depth))
        return Chain(pipelines[0][1], list(pipelines[1:]))

    def _stage(self, node: "tree_sitter.Node", depth: int) -> Node:
        token = self._token(node)
        if node.type == "command" and token.text == COMMAND and node.end_byte - node.start_byte == len(COMMAND):
            return token.command
        if node.type not in ("subshell", "compound_statement", "if_statement"):
            raise Unreadable(_NOT_UNDERSTOOD)
        _, *inside, closing = node.children
        body = self._conditional(inside, depth) if node.type == "if_statement" else self.sequence(inside, depth + 1)
        return Group(body, self._token(closing).command.redirects, subshell=node.type == "subshell")

    def _conditional(self, nodes: "list[tree_sitter.Node]", depth: int) -> Node:
        sections: list[list[tree_sitter.Node]] = [[]]
        for node in nodes:
            for child in node.children if node.type in ("elif_clause", "else_clause") else [node]:
                if child.type in ("then", "elif", "else"):
                    sections.append([])
                else:
                    sections[-1].append(child)
        parts = [self.sequence(section, depth + 1) for section in sections]
        otherwise = parts.pop() if len(parts) % 2 else Sequence([])
        return Conditional(list(zip(parts[::2], parts[1::2], strict=True)), otherwise)

    def _token(self, node: "tree_sitter.Node") -> Token:
        if node.start_byte not in self._by_offset:
            raise Unreadable(_NOT_UNDERSTOOD)
        return self._by_offset[node.start_byte]
