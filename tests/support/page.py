"""The web page in Chromium. With MUSTER_TEST_SCREENSHOTS set to a folder, pictures of it are left there."""

import contextlib
import os

import yaml
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException, TimeoutException
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from support.cluster import ROOT
from support.muster import PATIENCE

HTML = "<img src=x onerror=\"document.title='broken'\"><b>bold</b>"
AXE = ROOT / "build/axe/node_modules/axe-core/axe.min.js"
FIND_SERIOUS = """
const serious = (each) => ["serious", "critical"].includes(each.impact);
const gist = (each) => [each.id, each.nodes.map((node) => node.html.slice(0, 200) + node.failureSummary)];
return axe.run({resultTypes: ["violations"]}).then(({violations}) => violations.filter(serious).map(gist));
"""
WIDE, NARROW = (1280, 860), (390, 800)


class Page:
    """All that it does to the page, it does by keyboard."""

    def __init__(self, driver, downloads):
        self.driver = driver
        self.downloads = downloads

    def __getitem__(self, name):
        """An element by its id, or by a selector."""
        return self.driver.find_element(By.CSS_SELECTOR, name if " " in name else f"#{name}")

    def js(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def until(self, holds, what=""):
        try:
            return WebDriverWait(self.driver, PATIENCE, 0.1, [StaleElementReferenceException]).until(lambda _: holds())
        except TimeoutException:
            shown = self.js("return document.body.innerText")
            raise AssertionError(f"{what}\n{shown[:2500]}\n...\n{shown[-1000:]}") from None

    def shows(self, name, text):
        self.until(lambda: text in self[name].text, f"no {text!r} in {name}")

    def count(self, selector):
        return len(self.driver.find_elements(By.CSS_SELECTOR, selector))

    @property
    def focus(self):
        return self.driver.switch_to.active_element

    def keys(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()

    def control(self, key):
        webdriver.ActionChains(self.driver).key_down(Keys.CONTROL).send_keys(key).key_up(Keys.CONTROL).perform()

    def press(self, name):
        self.until(lambda: self[name].is_displayed(), f"{name} is not shown")
        self[name].send_keys(Keys.ENTER)

    def fill(self, name, text):
        self[name].send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.DELETE, text)

    def paste(self, name, text):
        self.js("arguments[0].value = arguments[1]; arguments[0].dispatchEvent(new Event('input'))", self[name], text)

    def choose(self, name, text):
        self.shows(name, text)
        menu = Select(self[name])
        place = next(at for at, option in enumerate(menu.options) if text in option.text)
        self[name].send_keys(Keys.HOME, *[Keys.DOWN] * place)

    def tab_to(self, text):
        for _ in range(60):
            self.keys(Keys.TAB)
            if self.js("return document.activeElement.textContent").startswith(text):
                return
        raise AssertionError(f"the keyboard does not reach {text}")

    def visit(self, name):
        """Opens a job from the list."""
        link = f'#lists a[data-key*="/{name}?"]'
        self.until(lambda: self.count(link) and not self[link].send_keys(Keys.ENTER), f"{name} is not listed")
        self.until(lambda: self["name"].text == name, f"{name} is not shown")

    def tab(self, name):
        self.press(f'#tabs [data-tab="{name}"]')
        self.until(lambda: self[f'#tabs [data-tab="{name}"]'].get_attribute("aria-current"))

    def write(self, document):
        """Opens the dialog, and puts a manifest into it."""
        self.press("open-submit")
        self["from-file"].send_keys(Keys.SPACE)
        self.paste("document", document if isinstance(document, str) else yaml.safe_dump(document))

    def send(self, name):
        self.press("send")
        self.until(lambda: not self["submit"].is_displayed() and self["name"].text == name, "it was not submitted")

    def confirm(self, *words):
        for each in words:
            self.shows("confirm", each)
        self.press("confirm-yes")

    def clipboard(self):
        self.js("document.body.append(Object.assign(document.createElement('textarea'), {id: 'pasted'}))")
        self["pasted"].send_keys(Keys.CONTROL, "v")
        return self.js("const box = document.getElementById('pasted'); box.remove(); return box.value")

    def download(self, button, name):
        self.press(button)
        file = self.downloads / name
        self.until(lambda: file.exists() and not list(self.downloads.glob("*.crdownload")), f"{name} has not come")
        return file

    def resize(self, width, height):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        self.js("return new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)))")

    def review(self, name):
        """Checks this screen's accessibility and its layout, in light and wide, and in dark and narrow."""
        self.js(f"if (!window.axe) {{ {AXE.read_text()} }}")
        for theme, size in (("dark", NARROW), ("light", WIDE)):
            self.js("document.documentElement.dataset.theme = arguments[0]", theme)
            self.resize(*size)
            if folder := os.environ.get("MUSTER_TEST_SCREENSHOTS"):
                self.driver.save_screenshot(f"{folder}/{name}-{theme}.png")
            assert self.js(FIND_SERIOUS) == [], (name, theme)
            overflowing = "return [...document.querySelectorAll('html, article, dialog[open]')]"
            overflowing += ".filter((each) => each.scrollWidth > each.clientWidth).map((each) => each.tagName)"
            assert self.js(overflowing) == [], (name, theme)


@contextlib.contextmanager
def browser(muster, api, signed_in=True):
    """On leaving, it checks that the page has loaded nothing from elsewhere, and has had no error of its own."""
    options = webdriver.ChromeOptions()
    for flag in ("headless=new", "no-sandbox", "disable-background-networking", "disable-component-update"):
        options.add_argument(f"--{flag}")
    downloads = muster.folder / "downloads"
    downloads.mkdir(exist_ok=True)
    options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
    with webdriver.Chrome(options=options, service=Service("/usr/bin/chromedriver")) as driver:
        driver.set_script_timeout(PATIENCE)
        driver.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(downloads)})
        page = Page(driver, downloads)
        page.resize(*WIDE)
        driver.get(f"{api.url}/#token={api.token}" if signed_in else api.url)
        if signed_in:
            page.until(lambda: page["user"].text)
        yield page
        fetched = page.js("return performance.getEntriesByType('resource').map((each) => each.name)")
        assert fetched and all(name.startswith(api.url + "/") for name in fetched)
        own = [each for each in driver.get_log("browser") if each["message"].startswith(api.url + "/")]
        assert [each for each in own if each["source"] != "network"] == []
        assert page.count("body img, #main b:not(#log b), #log a") == 0 and "broken" not in driver.title
