"""The pages, in real Chromium. Every test also asserts that there was no console error and no network request."""

import gzip
import random
import re
import shutil
import subprocess
from pathlib import Path

import nccl_skew
import pytest
from tool import lacking
from viewers import SHOWN_HOSTS, simulate

# How far the heat map's rows are from its neutral colour, each as a mean over time.
ROW_COLOURS = """() => {
  const canvas = document.querySelector("#heat canvas"), { width, height } = canvas;
  const pixels = canvas.getContext("2d").getImageData(0, 0, width, height).data;
  return Array.from({ length: height }, (_, y) => {
    let sum = 0;
    for (let at = 4 * y * width; at < 4 * (y + 1) * width; at += 4) sum += Math.max(pixels[at] - pixels[at + 2], 0);
    return sum / width;
  });
}"""


@pytest.fixture(scope="session")
def browser(packages):
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or lacking("there is no chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


@pytest.fixture
def show(browser, tool, tmp_path):
    """Writes a page with these words of the command, and opens it."""
    path, problems, requests, pages = tmp_path / "page.html", [], [], []

    def open_page(*words, **options):
        tool(*words, "--format", "html", "-o", path)
        page = browser.new_page(**({"viewport": {"width": 1280, "height": 800}} | options))
        pages.append(page)
        page.set_default_timeout(120_000)
        page.on("console", lambda message: problems.append(message.text) if message.type == "error" else None)
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("dialog", lambda dialog: (problems.append("a dialog opened"), dialog.dismiss()))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        assert problems == []
        return page

    yield open_page
    for page in pages:
        page.close()
    assert problems == []
    assert set(requests) == {path.as_uri()}


def revealed(page):
    section = page.locator(".evidence")
    assert 0 <= section.bounding_box()["y"] < 400
    return section.get_attribute("id")


def assert_axes_have_units(page):
    for chart in page.locator(".chart:visible").all():
        labels = chart.locator(".x-label, .y-label").all_text_contents()
        assert len(labels) == 2
        for label in labels:
            in_ticks = re.search(r"10* (ns|µs|ms|s)", chart.text_content()) and label in ("Jitter", "MTIE", "TDEV")
            assert re.search(r"\((ns|µs|ms|s|h|%|s/s)\)$|^Rank|^Host|^Steps", label) or in_ticks
    assert not re.search(r"NaN|undefined|null|Infinity", page.locator("main").inner_html())


def test_it_opens_with_the_verdict_and_where_the_time_went(show, tool, job):
    page, report = show("report", job), tool.report(job)
    assert "rank 5 on node1" in page.locator("h1").inner_text()
    shown = [summary.lower() for summary in page.locator(".finding h3").all_inner_texts()]
    assert shown == [finding["summary"].lower() for finding in report["findings"]]
    assert {finding["cause"] for finding in report["findings"]} == {"arrival_jitter", "network_jitter", "clock_error"}
    share = report["wait_ns"]["total"] / 16 / (report["job"]["end_ns"] - report["job"]["begin_ns"])
    assert page.locator("#time .big").inner_text() == f"{report['job']['lost_share']:.1%}"
    assert f"{share:.1%} of GPU time was wait" in page.locator("#time").inner_text()
    assert page.locator("#time").bounding_box()["y"] < 400
    assert f"{report['job']['collectives']:,}" in page.locator("#coverage").inner_text()
    assert page.locator("#clocks .error-bar").count() == 4
    assert_axes_have_units(page)


def test_the_switch_makes_false_skew_disappear(show, job):
    page = show("report", job)
    page.get_by_role("button", name="Raw clocks").click()
    raw = page.evaluate(ROW_COLOURS)
    page.get_by_role("button", name="Corrected clocks").click()
    corrected = page.evaluate(ROW_COLOURS)
    assert min(raw[12:]) > 100 and max(corrected[12:]) < min(raw[12:]) / 3
    assert corrected[5] > 100
    assert raw[5] > corrected[5] / 2


def test_a_finding_leads_to_its_evidence(show, job):
    page = show("report", job)
    page.locator(".finding", has_text="Late arrival").locator("h3").click()
    assert revealed(page) == "worst"
    assert page.locator("#worst svg .strong").first.text_content().endswith(("5 · node1", "held up by rank 5"))
    assert page.locator("#worst .error-bar").count() in (4, 16)

    page.locator(".finding", has_text="Slow network").locator("h3").click()
    assert revealed(page) == "links"
    assert page.locator(".tile.named h3").all_inner_texts() == ["Rank 0 → 4, channel 0"]

    page.locator(".finding", has_text="Clock error").locator("h3").click()
    assert revealed(page) == "clocks"
    assert page.locator("#clocks select").input_value().startswith("node3")
    page.get_by_role("button", name="The false skew").click()
    assert revealed(page) == "heat"
    assert page.get_by_role("button", name="Raw clocks").get_attribute("aria-pressed") == "true"
    assert page.locator("#heat svg .strong").all_text_contents() == ["12", "13", "14", "15"]


def test_it_follows_the_systems_theme_and_fits_a_phone(show, job):
    page = show("report", job, color_scheme="dark", viewport={"width": 400, "height": 800})

    def brightness():
        return int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])

    assert brightness() < 50
    page.locator("#theme").click()
    assert brightness() > 200
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_names_stay_text(show, hostile_job):
    page = show("report", hostile_job)
    assert sorted(page.locator("#members table").first.locator("td:nth-child(2)").all_inner_texts()) == sorted(
        SHOWN_HOSTS
    )
    assert SHOWN_HOSTS[0] in page.locator("h1").inner_text()
    assert page.title() == "nccl-skew: job <b>"
    assert page.locator("img, main b").count() == 0
    page = show("report", hostile_job, java_script_enabled=False)
    assert page.locator("body > noscript > pre").count() == 1 and page.locator("img").count() == 0
    assert SHOWN_HOSTS[0] in page.locator("pre").text_content()


def test_a_healthy_job_and_an_empty_cut(show, build, tmp_path):
    job = simulate(build, tmp_path / "job", 8, 30, "healthy")
    assert show("report", job).locator("h1").inner_text() == "Nothing stands out from the job's ordinary noise"
    page = show("report", job, "--from", "1h")
    assert page.locator("h1").inner_text().startswith("No verdict")
    assert_axes_have_units(page)


def test_a_hang_shows_where_each_rank_is_stuck(show, tool, build, tmp_path):
    subprocess.run([build / "bin/simulate-job", tmp_path / "job", "hang"], check=True)
    page, hang = show("report", tmp_path / "job"), tool.report(tmp_path / "job")["findings"][0]
    assert hang["cause"] == "hang" and "hung" in page.locator("h1").inner_text()
    page.locator(".finding h3").first.click()
    assert revealed(page) == "stuck"
    assert page.locator("#stuck td").first.inner_text() == str(hang["ranks"][0])


def test_a_baseline_is_compared_step_for_step(show, tool, build, job, tmp_path):
    words = [job, "--baseline", simulate(build, tmp_path / "good", 16, 60, "healthy")]
    page = show("report", *words)
    assert tool.report(*words)["baseline"]["summary"].lower() in page.locator("#pace").inner_text().lower()
    assert "Baseline" in page.locator("#pace svg").text_content()
    assert_axes_have_units(page)


def test_the_clock_page_plots_mtie_and_tdev(show, tmp_path):
    draw = random.Random(1)
    for name, step in (("good.log", 0), ("bad.log", 40_000)):
        offsets = [round(draw.gauss(0, 10)) + (step if 400 <= second < 410 else 0) for second in range(700)]
        lines = (
            f"ptp4l[{100 + at}.000]: master offset {ns} s2 freq -31 path delay 612\n" for at, ns in enumerate(offsets)
        )
        (tmp_path / name).write_text("".join(lines))
    page = show("clock", tmp_path / "good.log", tmp_path / "bad.log")
    assert "bad" in page.locator("#clock h2").inner_text()
    assert "10 µs" in page.locator("#mtie svg").text_content()
    page.locator("#clocks tbody button", has_text="good").click()
    assert "good" in page.locator("#clock h2").inner_text()
    assert "10 µs" not in page.locator("#mtie svg").text_content()
    assert page.locator("#mtie circle").count() > 5 and page.locator("#tdev circle").count() > 5
    assert_axes_have_units(page)


def test_a_notebook_shows_the_page_in_a_frame_that_cannot_reach_it(browser, build, hostile_job, monkeypatch):
    monkeypatch.setenv("PATH", str(build / "bin"), prepend=":")
    page, problems = browser.new_page(), []
    page.on("pageerror", lambda error: problems.append(error.stack))
    page.on("dialog", lambda dialog: (problems.append("a dialog opened"), dialog.dismiss()))
    page.set_content(f"<h1>A notebook</h1>{nccl_skew.report(hostile_job)._repr_html_()}<p id=after>A later cell")
    assert "rank 0" in page.frame_locator("iframe").locator("h1").inner_text()
    assert page.locator("body > *").count() == 3 and problems == []
    with pytest.raises(Exception, match="cross-origin"):
        page.frames[1].evaluate("parent.document.title")
    page.close()


def test_the_clusters_page_leads_from_a_host_to_its_jobs(show, build, browser, tmp_path):
    hostile = "</script><img src=x onerror=alert(1)>"
    jobs = [["ana", -1, 0, 0, 1], ["ana", 3, 0.2, 0, 1, 2], [hostile, 1, 0.4, 1, 2, 3], ["bo", 5, 0.1, 3, 2, 1]]
    (tmp_path / "traces").mkdir()
    for hour, words in zip((1, 2, 200, 201), jobs, strict=True):
        subprocess.run([build / "bin/simulate-cluster-job", *map(str, [tmp_path / "traces", hour, *words])], check=True)
    page = show("jobs", tmp_path / "traces")
    assert page.locator("h1").text_content() == "1 host should be drained"
    assert "GPU-3 at 0000:01:00.0 is at fault in 3 of 4 jobs" in page.locator("#verdict").text_content()
    assert page.locator("#jobs tbody tr td:first-child").all_text_contents() == ["sim200", "sim2", "sim201", "sim1"]
    assert page.locator("#jobs tbody td").nth(1).text_content() == hostile
    assert page.locator("#hosts tbody tr").first.locator("td").all_text_contents() == [
        "node1",
        "excluded",
        "1 of 2",
        "2 of 2",
    ]
    page.locator("#hosts th", has_text="2026-11-23").click()
    job = browser.new_page()
    job.goto(page.locator("#jobs tbody a", has_text="sim201").evaluate("link => link.href"))
    assert "rank 5" in job.locator("h1").text_content().lower()
    job.close()


def test_the_guilty_cable_and_the_way_of_its_flows_are_lit_and_names_stay_text(show, tmp_path):
    job = Path(__file__).parents[1] / "fixtures/v2/collision"
    counters = gzip.decompress((job / "gnmic.log.gz").read_bytes()).decode().replace("spine0", "<img src=x>")
    (tmp_path / "gnmic.json").write_text(counters)
    page = show("report", job, "--telemetry", tmp_path / "gnmic.json")
    assert page.locator("h1").inner_text().startswith("Waiting at port to-<img src=x> on leaf0 cost")
    page.get_by_role("button", name="The port").click()
    assert revealed(page) == "fabric"
    assert page.locator("#fabric .device").count() == 8
    assert page.locator("#fabric .device.guilty").text_content() == "leaf0"
    assert page.locator("#fabric .cable.guilty").all_text_contents() == ["to-<img src=x>"]
    # Two senders to their leaf, the spine to the other leaf, and that to two receivers.
    assert page.locator("#fabric .cable.on-the-way").count() == 5
    assert page.locator("#fabric .cable.dark").count() == 2
