"""All that differs between rules versions. A run is judged for life by the version that its root plan names.

Never change a released version's values: the frozen corpus fails if you do. Add a version instead.
"""

import re
from dataclasses import dataclass, replace

from planchain_schemas.records import RULES_VERSION

from ._unicode import Unicode


@dataclass(frozen=True, eq=False)
class RulesVersion:
    number: int
    unicode: Unicode
    exponent: re.Pattern[str]  # of text that `once_per` reads as a number
    subcommand: re.Pattern[str]
    # Programs that take one subcommand. Another's first word may be one operand of several: `make test $X` can deploy.
    subcommand_programs: re.Pattern[str]
    # After these comes a second subcommand. Elsewhere that looks like an operand, of which there may be several.
    command_groups: re.Pattern[str]
    # Other ways to start Planchain itself, which every root restricts. They count only where its name is written out:
    # as ordinary patterns, they would also stop `python -m pytest $FILES`.
    launchers: re.Pattern[str]
    ordered_exceptions: bool = False  # a `!` pattern lifts only the patterns before it
    counts_every_use: bool = False  # each name beneath a folder is a use of a step, and so is each repeat
    grants_beside_faults: bool = False  # what can be read of an unreadable line must be in scope too
    path_arguments_may_write: bool = False  # for protection, since without a contract nothing says that they do not
    rejections_hold: bool = False  # a retry does not use a rejection up
    names_open_calls: bool = False  # a step's cell lists calls that have yet to report their outcome
    suspects_secrets: bool = False  # a call that lacks a named secret hides the arguments that could hold it
    has_tasks: bool = False  # and origins and memory
    has_tallies: bool = False  # a step's `per`, `window` and `shared`, and an outcome's `undone`
    has_sandbox: bool = False  # `confined` rules, and the tools by which Planchain runs a line and connects for it
    has_late_reports: bool = False  # the owner may report an outcome or use for an ended agent, whose key is deleted
    # Other readings of this version, by any of which an honest ledger may have judged.
    variants: "tuple[RulesVersion, ...]" = ()

    @property
    def has_people(self) -> bool:
        """Names, `wait`, withdrawals and rejections' reasons: fields that the first release cannot read."""
        return self.number > 1


_V1 = RulesVersion(
    number=1,
    unicode=Unicode("14.0", final_sigma=True),
    exponent=re.compile(r"[+-]?\d+"),
    subcommand=re.compile(r"[A-Za-z][\w:-]*"),
    subcommand_programs=re.compile(
        r"alembic|apk|apt(-get)?|argocd|aws|az|brew|bun|bundle|cargo|cdk|composer|conda|deno|django-admin|dnf|docker"
        r"|docker-compose|dotnet|fly|flyctl|gcloud|gem|gh|git|glab|go|gsutil|hatch|helm|heroku|hg|jj|kubectl|manage\.py"
        r"|npm|oc|pdm|pip[\d.]*|pipenv|pipx|planchain|pnpm|podman|poetry|pulumi|rails|ruff|rustup|svn|systemctl"
        r"|terraform|terragrunt|tofu|uv|vault|yarn|yum"
    ),
    command_groups=re.compile(
        r"(aws|az|gcloud|gh|glab) .+|(docker|podman) (compose|container|image|network|system|volume)"
        r"|(bun|p?npm|yarn) run|git (remote|stash|submodule|worktree)|go mod|helm repo"
        r"|kubectl (config|create|delete|describe|get|rollout)|(terraform|tofu) (state|workspace)|uv (pip|tool)"
    ),
    launchers=re.compile(r"py(thon[\d.]*)?|uvx?|pipx|poetry|pdm|hatch|pipenv|conda"),
)
# Version 1 took its Unicode tables from the ledger's Python: 14.0 in Python 3.11, and these in 3.12 to 3.15.
_LATER_TABLES = (Unicode(version, final_sigma=True) for version in ("15.0", "15.1", "16.0", "17.0"))
V1 = replace(_V1, variants=(_V1, *(replace(_V1, unicode=tables) for tables in _LATER_TABLES)))

_NOTHING = re.compile("(?!)")
V2 = replace(
    _V1,
    number=2,
    unicode=Unicode("14.0", final_sigma=False),
    exponent=re.compile(r"[+-]?\d{1,9}"),
    ordered_exceptions=True,
    counts_every_use=True,
    grants_beside_faults=True,
    path_arguments_may_write=True,
    rejections_hold=True,
    names_open_calls=True,
    suspects_secrets=True,
    # The ledger records what each command means, so the verifier knows no program.
    subcommand=_NOTHING,
    subcommand_programs=_NOTHING,
    command_groups=_NOTHING,
    launchers=_NOTHING,
    has_tasks=True,
    has_tallies=True,
    has_sandbox=True,
    has_late_reports=True,
)

VERSIONS = {1: V1, 2: V2}
LATEST = VERSIONS[RULES_VERSION]
