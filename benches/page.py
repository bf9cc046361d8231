"""How long the review page takes with 300 changed tools and a million events. It needs Playwright and Chromium."""

import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from common import BINARY, configure, environment, resident_mib, serve, timed, write_log
from playwright.sync_api import Page, sync_playwright


@contextmanager
def step(page: Page, name: str, shown: str) -> Iterator[None]:
    """Times a block, until the page has this text and is painted."""
    start = time.perf_counter()
    yield
    page.wait_for_function("text => document.body.textContent.includes(text)", arg=shown, polling=10)
    page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
    print(f"{name}: {time.perf_counter() - start:.2f} s")


def tour(page: Page, link: str) -> None:
    with step(page, "the first view, while the log is read", "Review 300 items"):
        page.goto(link)
    with step(page, "300 changes, each its own", "Approve all 300"):
        page.keyboard.press("2")
    with step(page, "approving one", "Approved 1 item"):
        page.get_by_text("Approve 1 item").first.click()
    with step(page, "approving the rest", "Approved 299 items"):
        page.get_by_text("Approve all 299").click()
    with step(page, "the rest of the log", "1,000,000 events"):
        page.keyboard.press("4")
    with step(page, "a search", "10,309 events"):
        page.get_by_role("searchbox").fill("deny")
    page.get_by_role("link", name="Calls").click()
    with step(page, "the timeline and its chart", "1,000,000 events"):
        page.keyboard.press("4")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        folder = Path(scratch)
        serve(folder, 300)
        configure(folder)
        timed(folder, folder, "scan")
        serve(folder, 300, "Since release {number} it also returns the date of the record and the name of its author.")
        timed(folder, folder, "diff", 1)
        write_log(folder, 1_000_000)
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        pipe, nothing = subprocess.PIPE, subprocess.DEVNULL
        with subprocess.Popen([BINARY, "ui"], cwd=folder, env=environment(folder), stdout=pipe, stderr=nothing) as ui:
            try:
                assert ui.stdout
                tour(page, ui.stdout.readline().decode().strip())
                print(f"resident: {resident_mib(ui.pid):.0f} MiB")
            finally:
                ui.kill()


if __name__ == "__main__":
    main()
