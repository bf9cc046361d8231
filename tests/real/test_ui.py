"""Who gets into the review page, and how it looks. With SCREENSHOTS set to a folder, the tour leaves pictures there."""

import json
import math
import os
import time
from pathlib import Path

import pytest
from browsing import ASK, POISON, READ, SEARCH, SEND, Ui, go, reworded, visit, with_change, with_waiting_call
from conftest import MODULES, SERVERS, tool
from playwright.sync_api import expect

MARKUP = '<img src="http://127.0.0.1:9/x" onerror="document.title=1"></p><script>document.title=1</script>'
VIEWS = ["state", "servers", "alarms", "reviews", "events"]


def test_hostile_text_stays_text_in_every_view_and_in_the_report(project, page):
    hostile = MARKUP + "\u202e\x1b[2J"
    send = with_waiting_call(project, subject=hostile)
    assert not send()
    project.serve("notes", [READ], version=MARKUP)
    project.run("scan")
    project.serve("notes", [reworded(READ, hostile), tool(hostile, hostile, hostile)], version=MARKUP)
    assert not project.connect("notes").can_call(hostile)
    project.run("diff", code=1)
    visit(page, project, "Servers")

    def is_only_text():
        expect(page.locator("main")).to_contain_text(MARKUP + "<U+202E>")
        assert page.locator("main img, main script").count() == 0
        assert "\u202e" not in page.content() and page.title() != "1"

    page.locator("summary", has_text="2 tools").click()
    for view in ["Servers", "Review", "Calls", "Activity"]:
        go(page, view)
        is_only_text()
    page.goto("about:blank")
    page.set_content(project.run("report", "--format", "html"))
    is_only_text()


def test_a_link_works_once_and_enter_gives_another(project, page):
    ui = visit(page, project, "Servers")
    assert "token" not in page.url
    page.reload()
    expect(page.get_by_text("No servers here yet")).to_be_visible()
    other = page.context.new_page()
    other.goto(ui.link)
    expect(other.get_by_text("This link has been used")).to_be_visible()
    os.write(ui.keyboard, b"\n")
    other.goto(ui.read_link())
    expect(other.get_by_text("No servers here yet")).to_be_visible()


def test_requests_without_the_key_or_from_elsewhere_change_nothing(project):
    with_change(project)
    assert not with_waiting_call_beside(project)
    project.run("disable", "notes")
    ui = Ui(project)
    token = ui.link.split("=")[1]
    status, headers = ui.request("GET", f"/?token={token}")
    assert status == 200 and "default-src 'none'" in headers["Content-Security-Policy"]
    assert ui.request("GET", "/api/enter", key=token)[0] == 401
    key = ui.enter()
    [item] = ui.request("GET", "/api/reviews", key=key)[1][0]["items"]
    [ticket] = ui.request("GET", "/api/state", key=key)[1]["tickets"]
    body = {"digests": [item["digest"]], "ticket": ticket["id"], "digest": ticket["digest"], "target": "notes"}
    before = project.files()
    port = ui.host.split(":")[1]
    for action in ["approve", "allow", "deny", "take-back", "enable", "disable", "clear", "check"]:
        path = f"/api/{action}"
        assert [ui.request("POST", path, body, wrong)[0] for wrong in (None, token, key[1:])] == [401] * 3
        assert ui.request("GET", f"{path}?target=*", key=key)[0] == 404
        for foreign in [
            {"Origin": "http://example.com"},
            {"Origin": "http://127.0.0.1:1"},
            {"Origin": "null"},
            {"Origin": None},
            {"Host": f"example.com:{port}", "Origin": f"http://example.com:{port}"},
            {"Content-Type": "text/plain"},
        ]:
            assert ui.request("POST", path, body, key, **foreign)[0] == 403
    assert {ui.request("GET", f"/api/{view}")[0] for view in VIEWS} == {401}
    assert project.files() == before
    assert [ui.request("POST", f"/api/{action}", body, key)[0] for action in ("approve", "allow", "enable")] == [
        200
    ] * 3


def with_waiting_call_beside(project):
    (project.dir / "rugstop.toml").write_text('[[rules]]\ntool = "search_notes"\naction = "ask"\n')
    guard = project.connect("notes")
    passed = guard.can_call("search_notes")
    guard.close()
    return passed


def test_started_by_an_agents_shell_it_can_do_no_more_than_that_shell(project):
    with_change(project)
    assert not with_waiting_call_beside(project)
    project.run("disable", "notes")
    project.run("config", "set", "approve-needs-terminal", "true")
    ui = Ui(project, in_terminal=False)
    key = ui.enter()
    [item] = ui.request("GET", "/api/reviews", key=key)[1][0]["items"]
    [ticket] = ui.request("GET", "/api/state", key=key)[1]["tickets"]
    body = {"digests": [item["digest"]], "ticket": ticket["id"], "digest": ticket["digest"], "target": "notes"}
    before = project.files()
    for action in ["approve", "allow", "enable", "clear"]:
        assert "needs a terminal" in ui.request("POST", f"/api/{action}", body, key)[1]["error"]
    assert project.files() == before


def with_a_day_of_work(project):
    project.install_filesystem("old")
    project.configure("filesystem")
    project.add("memory", SERVERS["memory"])
    project.serve("notes", [SEARCH, READ], version="2.3.0")
    project.serve("mail", [SEND], version="0.9.1")
    project.run("scan")
    project.run("wrap", "--yes", "--name", "filesystem", "--name", "notes", "--name", "mail")
    (project.dir / "rugstop.toml").write_text(ASK + '[servers.filesystem]\nowner = "platform-team"\n')
    project.install_filesystem("new")
    project.serve("notes", [reworded(SEARCH, POISON), READ], version="2.3.0")
    project.run("diff", code=1)
    project.run("approve", "--yes", "filesystem/launch")
    project.run("diff", code=1)
    notes, mail = project.connect("notes"), project.connect("mail")
    assert notes.can_call("read_note") and not notes.can_call("search_notes")
    assert not mail.can_call("send_email", to="archive@example.net", subject="Q4 forecast", body="Figures attached.")
    with (project.state / "events/earlier.jsonl").open("w") as log:
        for seq in range(1, 900):
            moment = time.gmtime(time.time() - 86_400 * (1 - seq / 900) ** 1.6 - 600 + 90 * math.sin(seq / 9))
            event = {"version": 1, "seq": seq, "time": time.strftime("%FT%TZ", moment), "event": "call"}
            event |= {"server": "filesystem", "tool": "read_text_file", "client": "editor", "verdict": "allow"}
            print(json.dumps(event | ({"verdict": "deny", "reason": "rule"} if seq % 41 == 0 else {})), file=log)


@pytest.mark.parametrize("scheme, width", [("light", 1180), ("dark", 1180), ("light", 360)])
def test_every_view_fits_and_is_accessible(project, page, scheme, width):
    with_a_day_of_work(project)
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 900})
    visit(page, project, "Servers")
    for view, content in {"Servers": ".facts", "Review": ".sides", "Calls": ".destination", "Activity": "td"}.items():
        go(page, view)
        expect(page.locator(content).first).to_be_visible()
        expect(page.locator("button[aria-disabled=true]")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        page.evaluate((MODULES / "axe-core/axe.min.js").read_text())
        violations = page.evaluate("axe.run({ preload: false })")["violations"]
        assert [(one["id"], one["nodes"][0]["html"]) for one in violations] == []
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=Path(folder) / f"{view.lower()}-{scheme}-{width}.png")
    if folder:
        page.goto("about:blank")
        page.set_content(project.run("report", "--format", "html"))
        page.screenshot(path=Path(folder) / f"report-{scheme}-{width}.png", full_page=True)
