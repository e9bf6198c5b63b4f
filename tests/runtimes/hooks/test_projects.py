"""Which folders are a project's."""

import json
import subprocess

import pytest

from planchain._runtimes.hooks.projects import is_guarded, is_in_project
from support.hook_events import Chat


def git(folder, *words):
    subprocess.run(["git", "-c", "user.name=a", "-c", "user.email=a@b", *words], cwd=folder, check=True)


@pytest.fixture
def folders(tmp_path):
    for name in ("project", "project-2"):
        for folder in ("a", "b"):
            (tmp_path / name / folder).mkdir(parents=True)
            (tmp_path / name / folder / "file").touch()
        for words in (["init"], ["add", "."], ["commit", "-m", "x"]):
            git(tmp_path / name, *words)
    git(tmp_path / "project", "worktree", "add", "../beside")
    git(tmp_path / "beside/b", "init")
    (tmp_path / "link").symlink_to("project/a")
    return tmp_path


@pytest.mark.parametrize(
    ("project", "inside"),
    [
        ("project", {"project", "project/a", "project/b", "link", "beside", "beside/a", "beside/b"}),
        ("project/a", {"project/a", "link", "beside", "beside/a"}),
        ("project-2", {"project-2"}),
    ],
)
def test_a_project_has_its_subfolders_and_its_place_in_each_worktree(folders, project, inside):
    starts = (".", "project", "project/a", "project/b", "link", "beside", "beside/a", "beside/b", "project-2")
    assert {start for start in starts if is_in_project(str(folders / start), str(folders / project))} == inside


def test_a_conversation_stays_guarded_when_its_worktree_leaves_the_repository(folders):
    chat = Chat(folders, project=str(folders / "project"), base=str(folders / "beside"))
    chat.options = chat.options._replace(plan=str(chat.plan))
    chat.send("SessionStart")
    (folders / "beside/.git").unlink()
    events = (json.dumps({"session_id": session}).encode() for session in ("s1", "s2"))
    assert [is_guarded(chat.options, event) for event in events] == [True, False]
