"""The live page: what it says, and how it keeps up."""

import gzip
import shlex

from jitterscope.collectors.simulator.scenario import Fault
from jitterscope.events.capture import batches
from jitterscope.processors.settings import Settings
from tests.browser import emulate
from tests.command import jitterscope
from tests.daemon.kafka.workers import worker
from tests.daemon.samples import job_batches
from tests.daemon.serving import api, call, embedded, send, until
from tests.jobs import simulate
from tests.page.jobs import Running, renamed
from tests.page.reader import MARKUP

HOT_RANK = Fault("thermal", (2,), 0.6, start=50)
SELECT = "getSelection().selectAllChildren(document.querySelector(arguments[0]))"


def test_with_no_jobs_it_gives_commands_and_then_shows_the_first_by_itself(page, empty_url):
    page.open(empty_url)
    assert page.texts("code") == [
        f"jitterscope run --to {empty_url} -- python train.py",
        f"jitterscope send traces/ --to {empty_url}",
    ]
    page.press("Copy")
    assert (page.texts("button")[1], page.run("return `${getSelection()}`")) == (
        "Copied",
        page.texts("code")[0],
    )
    send(empty_url, job_batches(slow_rank=2)[:-4])
    until(lambda: "Rank 2 on node1" in page.text(".card"))
    assert page.loaded() == {f"{empty_url}/page.json"}


def test_a_refresh_goes_on_under_a_selection_and_keeps_it(page, url):
    job = Running(url, "selected", HOT_RANK, Fault("input", (0,), 1.2, start=140)).run(50)
    page.open(job.address)
    before = page.text(".card")
    page.run(SELECT, ".accept code")
    job.run(60)
    page.refresh()
    first, second = job.findings()
    assert page.texts(".summary") == [second["summary"], first["summary"]] and before not in page.text(
        ".card"
    )
    assert page.run("return `${getSelection()}`") == f"jitterscope findings accept {first['id']} --from {url}"


def test_a_refresh_keeps_focus_scrolling_and_what_is_unfolded(page, url):
    job = Running(url, "focused").run(20)
    emulate(page.driver, 390)
    page.open(job.address)
    name, before = page.one("td summary"), page.rows("Heaviest kernels")
    name.click()
    ranks = page.one(".scroll[aria-label=Ranks]")
    page.run("arguments[0].scrollLeft = 60", ranks)
    job.run(20)
    page.refresh()
    assert page.rows("Heaviest kernels")[0][2] != before[0][2]
    assert page.driver.switch_to.active_element == name
    assert ranks.get_property("scrollLeft") == 60 and page.run("return arguments[0].parentNode.open", name)


def test_nothing_of_one_job_stays_on_the_page_of_the_next(page, url):
    Running(url, "next").run(10)
    page.open(Running(url, "left", HOT_RANK).run(50).address)
    page.run(SELECT, ".summary")
    click = (
        "document.querySelector('nav [title=next]').click(); return document.querySelector('main').innerText"
    )
    assert page.run(click) == ""
    until(lambda: page.title() == "next")
    assert page.driver.current_url == f"{url}/?job=next" and not page.all(".card")
    page.driver.back()
    until(lambda: page.title() == "left" and page.all(".card"))


def test_the_worst_job_comes_first_and_the_cluster_shows_its_losses(page, empty_url):
    for name, slow_rank, steps in (
        ("a", None, 120),
        ("b", 2, 120),
        ("c", None, 120),
        ("d", 3, 240),
        ("e", None, 120),
    ):
        send(empty_url, job_batches(name, steps=steps, slow_rank=slow_rank))
    page.open(empty_url)
    assert [text.split()[0] for text in page.texts("nav a")] == ["Cluster", *"dbace"]
    assert [text.split()[0] for text in page.texts("nav a.warn")] == ["d", "b"]
    assert "1 past finding" in page.rows("Jobs")[0][1] and page.rows("Jobs")[2][1] == "ended"
    until(lambda: page.refresh() or "node1\t2" in page.text("table"))
    assert [row[:3] for row in page.rows("Blamed hosts")] == [["node1", "2", "2"]]
    assert [row[:2] for row in page.rows("Losses by job")] == [["d", "1"], ["b", "1"]]
    send(empty_url, job_batches("z", slow_rank=0)[:-4])
    page.refresh()
    assert (page.title(), page.texts("nav a")[1].split()[0]) == ("Cluster", "z")


def test_the_only_job_is_shown_and_the_page_stays_with_it(page, empty_url):
    send(empty_url, job_batches("quiet")[:-4])
    page.open(empty_url)
    send(empty_url, job_batches("slow", slow_rank=1)[:-4])
    page.refresh()
    assert (page.title(), page.driver.current_url) == ("quiet", f"{empty_url}/?job=quiet")


def test_the_accept_command_works_as_pasted_and_the_mark_stops_growing(page, url):
    job = Running(url, "pasted", HOT_RANK).run(50)
    page.open(job.address)
    assert page.texts(".row-label.bad") == ["rank 2"]
    assert jitterscope(*shlex.split(page.text(".accept code"))[1:]).returncode == 0
    job.run(100)
    page.refresh()
    assert page.texts(".card .badge")[0] == "ACCEPTED" and not page.all("main .bad")
    assert "accepted" in page.point(page.plot("Step time"), 0.28)
    assert "accepted" not in page.point(page.plot("Step time"), 0.5)


def test_a_kafka_worker_shows_a_finding_with_its_trace_and_losses_and_accepts_it(page, access):
    def shown(selector, text):
        return until(lambda: page.refresh() or text in page.text(selector))

    with worker(access) as daemon:
        job = Running(daemon.url, "on/kafka", HOT_RANK).run(50)
        (finding,) = until(job.findings)
        page.open(f"{job.address}&finding={finding['id']}")
        shown(".card.chosen", "thermally throttled")
        assert page.texts(".row-label.bad") == ["rank 2"]
        trace = page.all(".links a")[1].get_attribute("href")
        assert b"traceEvents" in gzip.decompress(until(lambda: call(trace)[0] == 200 and call(trace)[2]))
        page.press("Accept")
        page.press("Yes")
        shown(".card .badge", "ACCEPTED")
        page.press("Cluster")
        shown("main", "Blamed hosts")
        assert page.rows("Blamed hosts")[0][:2] == [*finding["hosts"], "1"]


def test_the_button_accepts_and_asks_for_the_token(page, tmp_path):
    (token := tmp_path / "token").write_text(secret := "0123456789abcdef0123")
    with embedded(tmp_path / "data", token_file=token) as daemon:
        send(daemon.url, job_batches(slow_rank=2)[:-4], token_file=token)
        page.open(daemon.url)
        page.press("Accept as")
        page.press("Yes")
        until(lambda: "missing or wrong" in page.text(".accept"))
        page.one(".accept input").send_keys(secret)
        page.refresh()
        page.press("Yes")
        until(lambda: page.texts(".badge")[0] == "ACCEPTED")
        assert api(daemon.url, "findings")[0]["state"] == "accepted"


def test_a_rank_that_has_recovered_is_not_red(page, url):
    page.open(Running(url, "recovered", Fault("thermal", (2,), 0.6, 50, 80)).run(70).address)
    assert page.texts(".badge")[0] == "RECOVERED" and not page.all("main .bad")


def test_an_accepted_hang_is_shown_as_hung_until_steps_come_again(page, url):
    job = Running(url, "stuck", Fault("hang", (2,), 150, start=40)).run(110)
    until(job.findings)
    page.open(job.address)
    page.press("Accept as")
    page.press("Yes")
    until(lambda: page.texts(".badge")[0] == "ACCEPTED")
    assert "hung" in page.texts(".tile")[0] and "still hung" in page.text("nav .warn[title=stuck]")
    job.run(80)
    page.refresh()
    assert "hung" not in page.text(".top") + page.text("nav [title=stuck]")


def test_a_run_that_is_not_judged_does_not_look_healthy(page, url):
    page.open(Running(url, "young", compute_ns=3e9).run(10).address)
    assert "is not being judged: it has had too few steps" in page.text(".card.warn")
    assert "not judged" in page.text("nav .warn[title=young]")


def test_a_finding_has_an_address_and_a_date(page, url):
    old = Running(url, "linked", Fault("clock", (1,), 0.6, 50, 80), run="old").run(70)
    Running(url, "linked", run="new").run(10)
    (finding,) = old.findings()
    page.open(old.address)
    assert "run new" in page.text(".heading")
    page.open(address := f"{url}/?job=linked&finding={finding['id']}")
    assert "run old" in page.text(".heading") and "2025-06-15" in page.text(".heading")
    card = page.text(".card.chosen[open]")
    assert finding["summary"] in card and "began 2025-06-15 15:07" in card
    assert page.one(".links a").get_attribute("href") == address
    trace = call(page.all(".links a")[1].get_attribute("href"))
    assert trace[0] == 200 and b"traceEvents" in gzip.decompress(trace[2])
    assert "`" not in card and page.text(".advice code") == "nvidia-smi -q -d CLOCK"
    page.open(f"{url}/?job=linked&finding=0")
    assert "no such finding" in page.text(".card")


def test_the_address_of_a_finding_outlasts_its_job(page, tmp_path):
    with embedded(tmp_path, Settings(max_jobs=1)) as daemon:
        send(daemon.url, job_batches("gone", slow_rank=1))
        (finding,) = until(lambda: [one for one in api(daemon.url, "findings") if one["state"] == "ended"])
        send(daemon.url, job_batches("later"))
        assert [job["job"] for job in api(daemon.url, "jobs")] == ["later"]
        page.open(f"{daemon.url}/?job=gone&finding={finding['id']}")
        assert finding["summary"] in page.text(".card.chosen") and "has ended" in page.text(".heading")


def test_each_run_of_a_job_can_be_chosen_and_has_its_own_kernels(page, url):
    for run in ("old", "new"):
        send(url, batches(renamed(simulate(steps=30, job="twice", run=run)[1], "flash", run)))
    until(lambda: [run["state"] for run in api(url, "runs?job=twice")] == ["ended"] * 2)
    page.open(f"{url}/#job=twice")
    assert "run new" in page.text(".heading") and [row[0] for row in page.rows("Runs")] == ["new", "old"]
    assert "new_attention" in page.text("main") and "old_attention" not in page.text("main")
    page.press("old")
    until(lambda: "run old" in page.text(".heading"))
    assert "old_attention" in page.text("main") and "new_attention" not in page.text("main")
    page.open(f"{url}/?job=unknown")
    assert "no such job" in page.text(".heading")


def test_it_is_live_only_while_its_data_is_fresh(page, tmp_path):
    with embedded(tmp_path) as daemon:
        send(daemon.url, job_batches(ranks=1, steps=1))
        page.open(daemon.url)
        assert page.text("#status") == "live"
        later = "const now = Date.now; Date.now = () => now() + 20000; showStatus(); Date.now = now;"
        assert page.run(f"{later} return byId('status').innerText") != "live"
    emulate(page.driver, 390)
    page.refresh()
    assert "out of date" in page.text("#notice") and page.text("#status").endswith("s old")
    assert (page.title(), page.flaws_on_a_phone()) == ("train", [])


def test_on_a_phone_every_job_is_listed_and_nothing_is_cut(page, url):
    for number in range(8):
        send(url, job_batches(f"small-{number}", ranks=1, steps=2))
    emulate(page.driver, 390)
    page.open(Running(url, "phone", HOT_RANK).run(50).address)
    assert page.text("nav summary") == f"Jobs ({len(api(url, 'jobs'))})"
    page.one("nav summary").click()
    assert page.run("return byId('jobs').offsetHeight < document.querySelector('nav').clientHeight")
    assert "small-7" in page.text("nav") and page.flaws_on_a_phone() == []
    page.press("Cluster")
    until(lambda: page.title() == "Cluster")
    assert page.flaws_on_a_phone() == []


def test_a_very_long_job_name_leaves_its_figures_in_sight(page, empty_url):
    send(empty_url, job_batches("x" * 240, ranks=1, steps=2) + job_batches("short", ranks=1, steps=2))
    emulate(page.driver, 1280)
    page.open(empty_url)
    assert "x" * 240 in page.text("main table")
    assert page.run(
        "return [...document.querySelectorAll('.scroll')].every(s => s.scrollWidth <= s.clientWidth)"
    )


def test_the_theme_outlasts_a_reload(page, url):
    page.open(url)
    light = page.one("body").value_of_css_property("background-color")
    page.one("#theme").click()
    page.open(url)
    assert page.one("body").value_of_css_property("background-color") != light


def test_markup_in_names_stays_text(page, empty_url):
    _, captures = simulate(Fault("kernel", start=70), job=MARKUP, run=MARKUP)
    send(empty_url, job_batches("first") + list(batches(renamed(captures, "flash", MARKUP))))
    page.open(empty_url)
    page.one("td a").click()
    until(lambda: page.title() == MARKUP)
    assert page.driver.title == f"{MARKUP} · jitterscope"
    assert sum(MARKUP in code.get_attribute("textContent") for code in page.all("td code")) == 2
    assert (len(page.all("img")), len(page.all("script"))) == (0, 3)
