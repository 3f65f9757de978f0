"""Every link into the manual leads somewhere."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("streamid/**/*.md")]
SOURCES = [ROOT / "config.yaml"] + [
    path
    for folder in ("streamid", "benchmarks", "scripts", "blueprints")
    for path in (ROOT / folder).rglob("*")
    if path.suffix in (".py", ".yaml", ".service", ".js", ".html")
]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def links(page):
    return [target for target in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in target]


def resolves(target, folder, page=None):
    name, _, anchor = target.partition("#")
    path = folder / name if name else page
    if not (path.exists() and anchor):
        return path.exists()
    headings = re.findall(r"^#+ (.+)", prose(path), re.MULTILINE)
    return anchor in {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_between_pages_resolve():
    found = [(page, target) for page in PAGES for target in links(page)]
    assert found
    assert [f"{page.name}: {target}" for page, target in found if not resolves(target, page.parent, page)] == []


def test_pages_that_the_source_names_exist():
    found = [
        (path, target) for path in SOURCES for target in re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?", path.read_text())
    ]
    assert found
    assert [f"{path.name}: {target}" for path, target in found if not resolves(target, ROOT)] == []


def test_the_readme_lists_every_page():
    listed = {target.partition("#")[0] for target in links(ROOT / "README.md")}
    assert {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")} - listed == set()
