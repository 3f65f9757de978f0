"""Real Chromium, with a fake microphone that plays speech, in front of `streamid web`."""

import asyncio
import contextlib
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import numpy as np
import soundfile
from playwright.sync_api import expect, sync_playwright
from rigs import require

from streamid.audio import WIDE_RATE
from streamid.sources.files import read_audio

PATIENCE_MILLISECONDS = 120_000
INSECURE_HOST = "house.test"  # leads to this machine, but a browser does not trust it as it does localhost


@contextlib.contextmanager
def chromium(microphone_file):
    require("chromium")
    flags = [
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={microphone_file}%noloop",
        f"--host-resolver-rules=MAP {INSECURE_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--no-proxy-server",
    ]
    expect.set_options(timeout=PATIENCE_MILLISECONDS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        yield browser
        browser.close()


class Visitor:
    """Someone at the page. `faults` gathers script errors, breaches of the page's policy, and foreign requests."""

    def __init__(self, browser, microphone_file, **options):
        self._microphone_file, self.faults = microphone_file, []
        self.context = browser.new_context(**{"permissions": ["microphone"], **options})
        self.context.set_default_timeout(PATIENCE_MILLISECONDS)
        self.page = self.context.new_page()
        self.page.on("pageerror", self.faults.append)
        self.page.on("console", lambda line: "Content Security Policy" in line.text and self.faults.append(line.text))
        self.page.on("request", self._check_host)
        self.dialog = self.page.get_by_role("dialog")

    def _check_host(self, request):
        if not any(f"//{host}:" in request.url for host in ("127.0.0.1", INSECURE_HOST)):
            self.faults.append(request.url)

    def will_say(self, *files, seconds=None):
        """What the microphone plays when it is next opened, with a pause after each file."""
        speech = [read_audio(file)[0][: seconds and seconds * WIDE_RATE] for file in files]
        pause = np.zeros(2 * WIDE_RATE, np.float32)
        soundfile.write(
            self._microphone_file, np.concatenate([each for one in speech for each in (one, pause)]), WIDE_RATE
        )

    def go_to(self, section):
        self.page.get_by_role("navigation").get_by_role("link", name=section).click()

    def press(self, name, within=None):
        """A dialog comes last in the page, so its button wins over one behind it."""
        (within or self.page).get_by_role("button", name=name, exact=True).last.click()

    def choose(self, *files):
        with self.page.expect_file_chooser() as chooser:
            self.dialog.get_by_role("button", name="Drop").click()
        chooser.value.set_files(files)

    def drop(self, file, target):
        make = """([name, bytes]) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([Uint8Array.from(bytes, (byte) => byte.charCodeAt(0))], name));
            return transfer;
        }"""
        transfer = self.page.evaluate_handle(make, [file.name, file.read_bytes().decode("latin-1")])
        target.dispatch_event("drop", {"dataTransfer": transfer})

    def sees(self, text):
        expect(self.page.get_by_text(text).locator("visible=true").first).to_be_visible()

    def sees_people(self, *names):
        expect(self.page.get_by_role("list", name="People").get_by_role("heading")).to_have_text(list(names))

    def sees_speaking(self, label):
        expect(self.page.locator(".stream:not(.ended) .speaking strong").first).to_have_text(label)


@contextlib.contextmanager
def talking(url, audio, query):
    """A stream that has sent this audio, and stays open. It has a thread, since Playwright's loop runs on this one."""
    done = threading.Event()

    async def talk():
        async with aiohttp.ClientSession() as session, session.ws_connect(f"{url}/audio", params=query) as socket:
            await socket.send_bytes(audio)
            await asyncio.to_thread(done.wait)

    with ThreadPoolExecutor(1) as pool:
        talked = pool.submit(asyncio.run, talk())
        try:
            yield
        finally:
            done.set()
        talked.result()
