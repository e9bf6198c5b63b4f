"""Short runs whose last call is judged differently by rules versions 1 and 2."""

from planchain_schemas.details import Facts
from planchain_schemas.effects import Fault, PathEffect, Reading, ShellEffect
from planchain_schemas.scope import Argument, Contract, PathRule, ShellRule, Step

from .forge import rule, scope

BASH = {"bash": Contract(arguments=(Argument(name="command", role="shell"),))}
EVERYTHING = PathRule(kind="write", glob="**")
UNREADABLE = Fault(code="unreadable", message="`$X` could be any program", in_shell=True)


def writes(*globs):
    return tuple(PathRule(kind="write", glob=glob.lstrip("!"), exception=glob[0] == "!") for glob in globs)


def command(*words):
    return ShellRule(kind="shell", words=words)


def bash(agent, *effects, fault=None, **fields):
    reading = Reading(salt=agent.forge.salt(), effects=effects, fault=fault).to_bytes()
    return agent.act("bash", {"command": "…"}, reading=reading, **fields)


def pattern_after_an_exception(forge, **fields):
    agent = forge.start("a", scope(EVERYTHING, deny=writes("**/*.yaml", "!dev/**", "dev/prod.yaml")), contracts=BASH)
    return bash(agent, PathEffect(kind="write", path="/work/dev/prod.yaml"), **fields)


def names_beneath_a_folder(forge, **fields):
    agent = forge.start("a", scope(EVERYTHING, steps={"few": Step(rules=(EVERYTHING,), max_calls=2)}), contracts=BASH)
    effect = PathEffect(kind="write", path="/work/data", beneath="/work/data")
    return bash(agent, effect, facts=Facts(beneath={"/work/data": ("a", "b")}), **fields)


def unknown_count(forge, **fields):
    steps = {"once": Step(rules=(command("deploy"),), max_calls=1, ask=True)}
    agent = forge.start("a", scope(command("deploy"), steps=steps), contracts=BASH)
    return bash(agent, ShellEffect(kind="shell", words=("deploy",), repeats=True), **fields)


def beside_an_unreadable_part(forge, **fields):
    agent = forge.start("a", scope(command("cat")), contracts=BASH, ask_unreadable=True)
    return bash(agent, ShellEffect(kind="shell", words=("rm", "-rf", "src")), fault=UNREADABLE, **fields)


def protected_path_argument(forge, **fields):
    agent = forge.start("a", scope(rule("save", file={"path": "**"})), protected=writes("plan.yaml"))
    reading = Reading(salt=forge.salt(), paths={"plan.yaml": PathEffect(kind="read", path="/work/plan.yaml")})
    return agent.act("save", {"file": "plan.yaml"}, reading=reading.to_bytes(), **fields)


def second_retry_of_a_rejection(forge, once=False, **fields):
    agent = forge.start("a", scope(ask=(rule("pay"),)))
    agent.approve(agent.act("pay"), approved=False, once=once)
    assert agent.act("pay").stamp.code == "rejected"
    return agent.act("pay", **fields)


# By name: the run, and its last code under versions 1 and 2.
DIFFERENCES = {
    play.__name__.replace("_", "-"): (play, *codes)
    for play, *codes in [
        (pattern_after_an_exception, "ok", "denied"),
        (names_beneath_a_folder, "ok", "over_limit"),
        (unknown_count, "ok", "unreadable"),
        (beside_an_unreadable_part, "needs_approval", "out_of_scope"),
        (protected_path_argument, "ok", "denied"),
        (second_retry_of_a_rejection, "needs_approval", "rejected"),
    ]
}
