"""The timeline page, used in headless Chromium as a person would use it."""

# Selenium is Debian's package, which the linters do not see.
# mypy: disable-error-code="import-not-found"

import os
import shutil
import sys
import time
import unittest
from pathlib import Path
from typing import Any

from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin
from selenium.webdriver.common.by import By

SAMPLES = Path(os.environ["SAMPLES"])
MARKUP = "</script><img src=x onerror='document.title=`owned`'><!--<script>\"&amp;"


def start_browser() -> Any:
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in "headless", "window-size=1280,900", "disable-gpu", "disable-component-update":
        options.add_argument(f"--{flag}")
    # The page needs no network, and so has none.
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    return webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)


class Page(unittest.TestCase):
    browser: Any

    @classmethod
    def setUpClass(cls) -> None:
        cls.browser = start_browser()
        cls.addClassCleanup(cls.browser.quit)

    def tearDown(self) -> None:
        self.assertEqual(self.browser.get_log("browser"), [])

    def open(self, name: str) -> None:
        self.browser.get((SAMPLES / f"{name}.html").as_uri())
        self.await_frame()

    def await_frame(self) -> None:
        script = "requestAnimationFrame(() => requestAnimationFrame(arguments[0]))"
        self.browser.execute_async_script(script)

    def find(self, selector: str) -> Any:
        self.await_frame()
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector: str) -> list[str]:
        self.await_frame()
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return list(self.browser.execute_script(script, selector))

    def listed(self) -> list[str]:
        return self.texts(".row > :last-child")

    def value(self, expression: str) -> Any:
        self.await_frame()
        return self.browser.execute_script(f"return {expression}")

    def press(self, label: str) -> None:
        self.browser.find_element(By.XPATH, f"//button[text()='{label}']").click()

    def filter(self, query: str) -> None:
        self.find("#filter").send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.DELETE, query)

    def click_chart(self, x: float, y: float) -> None:
        chart = self.find("#chart")
        offset = round(x - chart.size["width"] / 2), round(y - chart.size["height"] / 2)
        ActionChains(self.browser, 0).move_to_element_with_offset(chart, *offset).click().perform()

    def colour_at(self, x: float, y: float) -> list[int]:
        pixel = f"byId('chart').getContext('2d').getImageData({round(x)}, {round(y)}, 1, 1).data"
        return list(self.value(f"[...{pixel}]"))

    def mark(self, text: str) -> tuple[float, float]:
        find = f"chart.marks.filter((m) => m.row.text === '{text}').map((m) => [m.x, m.y])[0]"
        x, y = self.value(find)
        return x, y

    def screenshot(self, name: str) -> None:
        self.await_frame()
        self.browser.save_screenshot(str(SAMPLES / f"{name}.png"))

    def test_it_opens_at_the_failure_with_a_lane_for_each_host_and_thread(self) -> None:
        self.open("story")
        self.screenshot("story")
        self.assertEqual(self.browser.title, "a lost reply")
        self.assertEqual(self.texts(".lane"), ["test", "main", "server", "main", "worker"])
        self.assertIn("the test returned an error", self.find("#to-failure").text)
        self.assertIn("power cut on server", self.find("#details").text)
        self.assertIn("timed out", self.find(".row[aria-selected=true]").text)
        self.press("server")
        self.assertEqual(self.texts(".lane"), ["test", "main", "server"])

    def test_a_fault_is_drawn_and_a_click_on_it_leads_to_its_repair(self) -> None:
        self.open("story")
        fault = self.mark("partition between test and server")
        self.assertEqual(self.colour_at(*fault), [0xD9, 0x73, 0x0D, 255])
        self.click_chart(*fault)
        self.assertIn("It lasts 100 ms.", self.find("#details").text)
        self.press("Go to the repair")
        self.assertIn("test and server are joined again", self.find("#details").text)

    def test_a_click_on_an_arrow_shows_its_payload_and_leads_to_its_arrival(self) -> None:
        self.open("story")
        arrow = "chart.arrows.find((a) => a.row.text === '#1 5 B to server')"
        ends = self.value(f"(({{ x0, y0, x1, y1 }}) => [x0, y0, x1, y1])({arrow})")
        self.click_chart(0.7 * ends[0] + 0.3 * ends[2], 0.7 * ends[1] + 0.3 * ends[3])
        self.assertEqual(self.find(".payload").text, "first")
        self.assertIn("66 69 72 73 74", self.find("#details").text)
        self.assertIn("It arrives after 5 ms.", self.find("#details").text)
        self.press("Go to its arrival")
        self.assertEqual(self.find("#details h2").text, "0.015000 s on server")
        ActionChains(self.browser).send_keys(Keys.UP, Keys.DOWN, Keys.DOWN).perform()
        self.assertEqual(self.find("#details h2").text, "0.015000 s on server/main")

    def test_the_filter_reads_text_lanes_and_payloads(self) -> None:
        self.open("story")
        self.filter("second lost")
        self.assertEqual(self.listed(), ['#1 6 B to server (lost) "second"'])
        self.filter('worker "reads 5"')
        self.assertEqual(self.listed(), ['#1 reads 5 B "first"'])
        self.filter("partition -between")
        self.assertEqual(self.listed(), [])
        self.filter("(*[")
        self.assertEqual(self.listed(), [])
        self.filter("")
        for group in "Messages", "Sockets", "Threads", "Faults":
            self.press(group)
        self.assertEqual(self.listed()[0], "halfway")
        self.assertEqual(len(self.listed()), 2)

    def test_the_wheel_zooms_about_the_pointer_and_a_drag_moves(self) -> None:
        self.open("story")
        self.press("Fit")
        whole, chart = self.find("#range").text, self.find("#chart")
        x, _ = self.mark("halfway")
        near = self.mark("power cut on server")[0] - x
        origin = ScrollOrigin.from_element(chart, round(x - chart.size["width"] / 2), 0)
        ActionChains(self.browser).scroll_from_origin(origin, 0, -200).perform()
        self.assertAlmostEqual(self.mark("halfway")[0], x, delta=3)
        self.assertAlmostEqual(self.mark("power cut on server")[0] - x, 2 * near, delta=3)
        ActionChains(self.browser, 0).drag_and_drop_by_offset(chart, 100, 0).perform()
        self.assertAlmostEqual(self.mark("halfway")[0], x + 100, delta=3)
        self.assertNotEqual(self.find("#range").text, whole)
        self.press("Fit")
        self.assertEqual(self.find("#range").text, whole)
        # By time, the minute of silence takes nearly all of the width.
        self.press("Time")
        self.assertLess(self.mark("halfway")[0], chart.size["width"] * 0.05)

    def test_hostile_text_stays_text(self) -> None:
        self.open("hostile")
        shown = MARKUP + r"\u{202e}\u{2028}"
        self.assertEqual((self.browser.title, self.find("#title").text[:20]), (shown, shown[:20]))
        self.assertIn(shown, self.texts(".lane"))
        self.assertIn(shown, self.find("#details").text)
        self.filter("onerror reads worker")
        self.find(".row").click()
        self.assertEqual(self.find(".payload").text, shown)
        self.filter('"reads 256"')
        self.find(".row").click()
        self.assertIn("00f0  f0 f1 f2", self.find("#details").text)
        self.filter('"writes 100000"')
        self.find(".row").click()
        self.assertIn("100000 bytes, of which the page has the first 4096", self.find("#details").text)
        self.assertEqual(self.value("document.querySelectorAll('img, script').length"), 2)
        self.assertEqual(self.browser.title, shown)

    def test_over_100_000_events_can_be_zoomed_filtered_and_selected(self) -> None:
        began = time.monotonic()
        self.open("large")
        opened = time.monotonic() - began
        self.screenshot("large")
        self.assertGreater(int(self.find("#summary").text.split()[0].replace(",", "")), 100_000)
        self.assertLess(self.value("document.querySelectorAll('*').length"), 300)
        self.assertLess(self.value("chart.marks.length + chart.arrows.length"), 15_000)
        timed = "((start) => ({}, performance.now() - start))(performance.now())".format
        frame, refresh = self.value(timed("drawChart(), drawOverview()")), self.value(timed("refresh()"))
        print(f"opens in {opened:.1f} s; a frame takes {frame:.0f} ms, a layout {refresh:.0f} ms", file=sys.stderr)

        ActionChains(self.browser).send_keys("+" * 12).perform()
        self.assertLess(self.value("chart.marks.length"), 100)
        self.value("byId('list').scrollTop = 1e9")
        self.assertEqual(self.listed()[-1], "exits")
        self.filter('"<7 1234>" reads')
        self.assertEqual(self.listed(), ['#8 reads 8 B "<7 1234>"'] * 2)
        self.find(".row").click()
        self.filter("")
        self.assertEqual(self.find(".payload").text, "<7 1234>")

    def test_every_other_page_opens_with_no_error(self) -> None:
        self.open("empty")
        self.assertFalse(self.find("#to-failure").is_displayed())
        pages = sorted(SAMPLES.glob("zoo-*.html"))
        self.assertEqual(len(pages), 14)
        for page in [*pages, SAMPLES / "shrunk.html"]:
            self.open(page.stem)
            self.assertIn("Failed: ", self.find("#to-failure").text)
            self.screenshot(page.stem)
