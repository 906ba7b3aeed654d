"""The page in real Chromium, on the world's island."""

import os
import shlex
from pathlib import Path

from playwright.async_api import async_playwright, expect

from tests.kit.programs import program
from tests.kit.waiting import PATIENCE

PHONE = {"viewport": {"width": 390, "height": 780}, "device_scale_factor": 2, "is_mobile": True, "has_touch": True}
DESKTOP = {"viewport": {"width": 1200, "height": 780}}
expect.set_options(timeout=PATIENCE * 1000)


async def open_page(project, url, **device):
    """The page's `faults` are its script errors, and whatever its content security policy stopped."""
    world = project.world
    launcher = world.home / "chromium"
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join([*world.prefix, program("chromium")])} "$@"\n')
    launcher.chmod(0o755)
    playwright = await async_playwright().start()
    project.on_close(playwright.stop)
    # On the island everyone is root, and Chromium's sandbox refuses root.
    browser = await playwright.chromium.launch(executable_path=launcher, env=world.env, chromium_sandbox=False)
    project.on_close(browser.close)
    page = await browser.new_page(**device)
    page.set_default_timeout(2 * PATIENCE * 1000)
    page.faults = []
    page.on("pageerror", lambda error: page.faults.append(error.stack))
    page.on("console", lambda message: "Content Security" in message.text and page.faults.append(message.text))
    await page.goto(url)
    return page


async def photograph(page, name):
    """With SCREENSHOTS set to a folder, this is how the docs' picture is made."""
    for scheme in ("dark", "light") if (folder := os.environ.get("SCREENSHOTS")) else ():
        await page.emulate_media(color_scheme=scheme)
        await page.screenshot(path=Path(folder, f"{name}-{scheme}.png"))
