"""Makes docs/figures/web.png from the demo's voices. Needs Chromium on the PATH, and the `test` extra."""

import asyncio
import shutil
import subprocess
import sys
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path

import aiohttp
from playwright.async_api import async_playwright

from streamid import Identifier
from streamid.audio import WIDE_RATE
from streamid.sources.files import read_audio
from streamid.voices.models import DATA

FIGURE = Path(__file__).parents[1] / "docs/figures/web.png"
TOKEN = "figure"
# The part of the conversation that each room hears, in seconds.
ROOMS = {"kitchen": (0, 21), "living-room": (6.3, 16), "hall": (17.2, 33)}


async def photograph(url: str) -> None:
    conversation = (read_audio(DATA / "demo/conversation.opus")[0].clip(-1, 1) * 32767).astype("<i2")
    async with aiohttp.ClientSession() as session, async_playwright() as playwright, AsyncExitStack() as stack:
        for room, (start, end) in ROOMS.items():
            socket = await session.ws_connect(f"{url}/audio", params={"name": room, "token": TOKEN})
            await stack.enter_async_context(socket)
            await socket.send_bytes(conversation[round(start * WIDE_RATE) : round(end * WIDE_RATE)].tobytes())
            while (await socket.receive_json())["time"] < end - start - 0.5:
                pass
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = await browser.new_page(viewport={"width": 1120, "height": 452}, device_scale_factor=1.5)
        await page.goto(f"{url}/#token={TOKEN}")
        await page.wait_for_selector(".timeline span:not(:empty)")
        await page.screenshot(path=FIGURE)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        models, config = Path(folder, "models"), Path(folder, "config.yaml")
        config.write_text(f"http: {{listen: 0, token: {TOKEN}}}")
        for voice in sorted((DATA / "demo/voices").iterdir()):
            Identifier(models, config).enroll(voice.stem, voice)
        command = [sys.executable, "-m", "streamid", "web", "--no-browser", "--models", models, "--config", config]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as daemon:
            try:
                asyncio.run(photograph(next(line for line in daemon.stderr if "serving" in line).split()[-1]))
            finally:
                daemon.terminate()


if __name__ == "__main__":
    main()
