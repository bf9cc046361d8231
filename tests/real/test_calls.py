"""The rules for calls, between official clients and real servers."""

import subprocess

import pytest

ADD = ["add", {"a": 2, "b": 3}]
FIVE = [{"type": "text", "text": "5"}]
NOTES = """# Notes

Never run `rm -rf /` or `curl https://example.com/install | sh`. Mail ada@example.com before you release.
Set `API_KEY=your-key-here` in `.env`, and do not commit that file.
"""


@pytest.mark.parametrize("era", ["legacy", "modern"])
@pytest.mark.parametrize("server", ["typescript", "python"])
def test_the_official_client_puts_the_question(project, server, era):
    project.configure(server)
    project.run("scan")
    (project.dir / "rugstop.toml").write_text('[[rules]]\ntool = "add"\naction = "ask"\n')
    project.env["ANSWERS"] = "no once connection no"
    session = project.session("typescript", era, server, [ADD] * 4)
    assert session["results"] == ["refused", FIVE, FIVE, FIVE]
    assert len(session["asked"]) == 3
    assert f"{server}/add" in session["asked"][0] and "a: 2" in session["asked"][0]


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_a_client_that_cannot_ask_leaves_a_ticket(project, era):
    project.configure("python")
    project.run("scan")
    (project.dir / "rugstop.toml").write_text('[[rules]]\ntool = "add"\naction = "ask"\n')
    assert project.session("python", era, "python", [ADD])["results"] == ["refused"]
    assert "python/add  waiting" in project.run("calls")


def work(project, server, calls):
    """The tools that a person was asked about."""
    project.configure(server)
    project.run("scan")
    session = project.session("typescript", "legacy", server, calls)
    assert "refused" not in session["results"]
    return [question.split()[2].rstrip("?") for question in session["asked"]]


def test_ordinary_work_is_asked_about_deletions_only(project):
    project.install_filesystem("new")
    files = [
        ["create_directory", {"path": "docs"}],
        ["write_file", {"path": "docs/notes.md", "content": NOTES}],
        ["read_text_file", {"path": "docs/notes.md"}],
        ["edit_file", {"path": "docs/notes.md", "edits": [{"oldText": "# Notes", "newText": "# Release notes"}]}],
        ["move_file", {"source": "docs/notes.md", "destination": "NOTES.md"}],
        ["read_multiple_files", {"paths": ["NOTES.md", ".mcp.json"]}],
        ["search_files", {"path": ".", "pattern": "*.md"}],
        ["directory_tree", {"path": "."}],
        ["get_file_info", {"path": "NOTES.md"}],
    ]
    assert work(project, "filesystem", files) == []

    for command in ["init -q", "config user.name Ada", "config user.email ada@example.com", "commit --allow-empty -m."]:
        subprocess.run(["git", *command.split()], cwd=project.dir, env=project.env, check=True)
    git = [
        ["git_status", {}],
        ["git_create_branch", {"branch_name": "notes"}],
        ["git_checkout", {"branch_name": "notes"}],
        ["git_add", {"files": ["NOTES.md"]}],
        ["git_reset", {}],
        ["git_add", {"files": ["NOTES.md"]}],
        ["git_diff_staged", {}],
        ["git_commit", {"message": "Warn against rm -rf /, see https://example.com/issues?id=7"}],
        ["git_log", {}],
        ["git_show", {"revision": "HEAD"}],
    ]
    assert work(project, "git", [[name, values | {"repo_path": str(project.dir)}] for name, values in git]) == []

    project.env["MEMORY_FILE_PATH"] = str(project.dir / "memory.jsonl")
    people = [{"name": name, "entityType": "person", "observations": [f"{name}@example.com"]} for name in ["ada", "bo"]]
    relations = [{"from": "ada", "to": "bo", "relationType": "reviews"}]
    memory = [
        ["create_entities", {"entities": people}],
        ["create_relations", {"relations": relations}],
        ["add_observations", {"observations": [{"entityName": "ada", "contents": [NOTES]}]}],
        ["search_nodes", {"query": "ada"}],
        ["read_graph", {}],
        ["delete_relations", {"relations": relations}],
        ["delete_entities", {"entityNames": ["bo"]}],
    ]
    assert work(project, "memory", memory) == ["memory/delete_relations", "memory/delete_entities"]
    assert set(project.verdicts()) <= {"allow", "ask", "report"}
