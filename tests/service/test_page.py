import re
import sys
from socket import SOCK_STREAM

import pytest
from browser_rig import INSECURE_HOST, Visitor, chromium, talking
from folder_rig import files_in
from playwright.sync_api import expect
from rigs import streamid
from service_rig import Call, Listener, free_port, pcm

from streamid.service.http.tokens import made_token

MARKUP = "../<script>window.ran=1</script><img src=x onerror=ran=1>"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    file = tmp_path_factory.mktemp("microphone") / "speech.wav"
    with chromium(file) as launched:
        yield launched, file


@pytest.fixture
def visit(browser):
    visitors = []

    def start(url, **options):
        visitors.append(visitor := Visitor(*browser, **options))
        visitor.page.goto(url)
        return visitor

    yield start
    for visitor in visitors:
        visitor.context.close()
        assert not visitor.faults


@pytest.fixture
def web(tmp_path, configure):
    """Starts `streamid web`, and returns it with the link that it gave to a browser."""
    opened, started = tmp_path / "opened", []
    (tmp_path / "browser.py").write_text(f"import sys; open({str(opened)!r}, 'w').write(sys.argv[1])")
    environment = {"BROWSER": f"{sys.executable} {tmp_path / 'browser.py'} %s", "HF_HUB_OFFLINE": "1"}
    environment["HF_HUB_CACHE"] = str(tmp_path / "hub")

    def start(folder, *arguments):
        opened.write_text("")
        arguments = "--models", folder, "--config", tmp_path / "config.yaml", *arguments
        started.append(daemon := Listener(*arguments, command="web", env=environment))
        return daemon, daemon.until(opened.read_text)

    yield start
    for daemon in started:
        daemon.process.kill()
        daemon.wait()
        assert "Traceback" not in daemon.log and made_token() not in daemon.log


def test_a_household_from_an_empty_folder(web, visit, people, tmp_path):
    folder, address = tmp_path / "new", ("--http", free_port(SOCK_STREAM))
    ada, zoe, cy = people
    daemon, link = web(folder, *address)
    assert made_token() not in link  # any user can read a command line
    you = visit(link)
    you.sees("Teach streamid who lives here")
    you.sees("A larger model names people more often")
    assert you.page.url.endswith("/#live")

    you.will_say(*ada.enrolment)
    you.press("Add the first person")
    you.dialog.get_by_label("Name").fill(ada.name)
    you.press("Start recording")
    expect(you.dialog.get_by_role("meter")).to_have_attribute("aria-valuenow", re.compile(r"[3-9]\d"))
    you.sees("Enrolled, with")  # it stops by itself
    you.will_say(ada.speech)
    you.press("Try a voice")
    you.press("Start recording")
    expect(you.dialog.locator("strong")).to_have_text(ada.name)
    you.press("Close")

    you.go_to("People")
    you.press("Add a person")
    you.dialog.get_by_label("Name").fill(zoe.name)
    you.drop(zoe.enrolment[0], you.dialog)
    you.press("Done")
    you.sees_people(ada.name, zoe.name)

    you.go_to("Recent turns")
    you.press("Keep recent turns")
    you.sees("Recent speech is being kept in memory")
    you.go_to("Live")
    you.will_say(ada.speech, zoe.speech, cy.speech, seconds=9)
    you.press("Use this microphone")
    for person in (ada, zoe):
        you.sees_speaking(person.name)
        expect(you.page.locator(".leaders dd").first).to_have_text(person.name)
    you.sees_speaking(re.compile(r"Speaker \d"))
    you.sees("Not someone enrolled")
    you.sees("Last heard: Speaker")
    you.press("Stop this microphone")
    expect(you.page.get_by_role("img", name=re.compile(r"Turns: ada, .*Zoë.*Speaker \d"))).to_be_visible()

    you.go_to("Recent turns")
    turns = you.page.get_by_role("list", name="Turns").get_by_role("listitem")
    strangers = turns.filter(has_text=re.compile(r"Speaker \d.* · [4-9]\.\d s"))
    strangers.first.get_by_role("button", name="Play").click()
    expect(you.page.get_by_role("button", pressed=True)).to_be_visible()
    you.press("Someone new", strangers.first)
    you.dialog.get_by_label("Name").fill(cy.name)
    you.press("Learn")
    expect(turns.filter(has_text="Learnt")).to_have_count(1)
    you.press("This was…", turns.filter(has_text=re.compile(r"ada.* · [4-9]\.\d s")).first)
    you.dialog.get_by_label("This was").select_option(ada.name)
    you.press("Learn")
    expect(turns.filter(has_text="Learnt")).to_have_count(2)

    assert daemon.stop() == 0
    you.sees("streamid is not answering")
    web(folder, *address)
    expect(you.page.locator("#connection")).to_have_text("Connected")
    you.sees("No audio is being kept")
    you.go_to("People")
    you.sees_people(ada.name, cy.name, zoe.name)
    you.sees("2 recordings")
    you.go_to("Live")
    you.will_say(cy.speech)
    you.press("Use this microphone")
    you.sees_speaking(cy.name)

    you.go_to("People")
    (theirs,) = [path.parent for path in folder.glob("speakers/*/speaker.json") if '"cy"' in path.read_text()]
    others = {path: content for path, content in files_in(folder).items() if path.parent != theirs}
    assert list(theirs.glob("*.flac"))
    you.press("Remove cy")
    you.press("Remove")
    you.sees_people(ada.name, zoe.name)
    assert files_in(folder) == others


def test_looking_after_people_by_keyboard_on_a_phone(web, visit, models, people, tmp_path):
    you = visit(web(models, "--http", 0)[1], viewport={"width": 340, "height": 640})
    keyboard, (ada, zoe, _) = you.page.keyboard, people
    you.go_to("People")
    you.page.get_by_role("button", name="Rename ada").focus()
    keyboard.press("Enter")
    keyboard.type(f"{zoe.name}\n")
    you.sees("is already enrolled")
    you.dialog.get_by_label("New name").fill(MARKUP)
    keyboard.press("Enter")
    you.sees_people(MARKUP, zoe.name)
    assert you.page.evaluate("[window.ran, document.documentElement.scrollWidth]") == [None, 340]

    before, text = files_in(models), tmp_path / "notes.txt"
    text.write_text("not audio")
    you.press("Add a person")
    you.dialog.get_by_label("Name").fill("stranger")
    you.choose(text)
    you.sees("cannot be a name")
    you.dialog.get_by_label("Name").fill(zoe.name)
    you.press("Save")  # the audio was held
    you.sees("notes.txt: not audio")
    you.choose(ada.speech)
    you.sees("sounds like a different person")
    assert files_in(models) == before
    you.press("Save anyway")
    you.press("Done")

    you.page.get_by_text("2 recordings").click()
    you.press(f"Play recording 2 of {zoe.name}")
    expect(you.page.get_by_role("button", pressed=True)).to_be_visible()
    you.press(f"Delete recording 2 of {zoe.name}")
    keyboard.press("Enter")  # on Cancel, so that haste deletes nothing
    expect(you.dialog).to_have_count(0)
    you.press(f"Delete recording 2 of {zoe.name}")
    you.press("Delete")
    expect(you.page.get_by_text("2 recordings")).to_have_count(0)
    you.press(f"Merge {MARKUP}")
    you.dialog.get_by_label("Merge into").select_option(zoe.name)
    you.press("Merge")
    you.sees_people(zoe.name)
    expect(you.page.get_by_role("heading", name="People", exact=True)).to_be_focused()

    you.press("Use the larger model")
    you.sees("could not be downloaded")


def test_the_page_without_its_token_or_a_microphone(web, visit, models, configure):
    configure(http={"hosts": [INSECURE_HOST]})
    daemon, link = web(models, "--http", port := free_port(SOCK_STREAM))
    visit(link).sees("2 people enrolled")
    you = visit(link, permissions=[])  # a second time
    you.press("Use this microphone")
    you.sees("not allowed to use the microphone")
    you.go_to("People")
    you.sees("this link has been used")
    for token, text in (("wrong", "That is not the token"), (f" {made_token()} ", "Add a person")):
        you.page.get_by_role("textbox", name="Token").fill(token)
        you.press("Unlock")
        you.sees(text)

    insecure = visit(f"http://{INSECURE_HOST}:{port}/#token={made_token()}")
    insecure.sees("only to HTTPS or localhost")
    insecure.go_to("People")
    insecure.sees("ada")

    again, second_link = web(models, "--http", port)
    assert again.wait() == 0 and "already" in again.log
    (other := visit(second_link)).go_to("People")
    other.sees("ada")

    configure(http={"token": "changed"})
    daemon.reload()
    other.sees("This page needs its token")


def test_a_page_of_another_origin_gets_nothing_even_with_the_token(web, visit, models):
    daemon, _ = web(models, "--http", 0)
    before = files_in(models)
    foreign = visit(f"{web(models, '--http', 0)[0].url}/healthz")
    attempt = """async ([url, token]) => {
        const body = JSON.stringify({into: "Zoë [#+] 李"});
        await fetch(`${url}/speakers/ada/merge?token=${token}`, {method: "POST", mode: "no-cors", body});
        return fetch(`${url}/speakers?token=${token}`).then(() => "read", () => "refused");
    }"""
    assert foreign.page.evaluate(attempt, [daemon.url, made_token()]) == "refused"
    assert files_in(models) == before


def test_two_thousand_calls_and_the_one_that_matters(web, visit, models, people, port, configure):
    assert streamid("speakers", "group", "fraud", "ada", "--models", models).returncode == 0
    configure(rtp={"idle_seconds": 600})
    daemon, link = web(models, "--http", 0, "--rtp", port, "--watch", "fraud")
    for ssrc in range(0xB0000, 0xB0000 + 2000):
        Call(port, b"\xff" * 160, ssrc).speak(0.06)
    you = visit(link)
    cards = you.page.get_by_role("list", name="Streams").get_by_role("listitem")
    you.sees("1–12 of 2,000")
    you.press("Next")
    you.sees("13–24 of 2,000")
    expect(cards).to_have_count(12)
    you.press("Previous")
    with talking(daemon.url, pcm(people[0].speech), {"claim": people[1].name, "tag.from": MARKUP}):
        for text in ("ada is on the watch list fraud", f"Is not {people[1].name}", MARKUP):
            expect(cards.first).to_contain_text(text)
        you.page.get_by_role("searchbox").fill("000B07cf")
        expect(cards).to_have_count(1)
        you.page.get_by_role("searchbox").fill("<SCRIPT>")
        expect(cards).to_contain_text(["ada"])
    assert you.page.evaluate("window.ran") is None
