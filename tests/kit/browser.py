"""Operators at the console, each in a browser of their own."""

import os

DESK, PHONE = 1280, 390
MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>'

BROKEN_WORDS = """() => {
  const broken = [], walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  for (let node; (node = walker.nextNode()); ) {
    for (const word of node.parentElement.closest("svg, .unseen") ? [] : node.data.matchAll(/\\b[A-Za-z_]{2,24}\\b/g)) {
      const range = new Range();
      range.setStart(node, word.index), range.setEnd(node, word.index + word[0].length);
      if (new Set([...range.getClientRects()].map((box) => Math.round(box.top))).size > 1) broken.push(word[0]);
    }
  }
  return broken;
}"""


def opened(launched, address, token=None, width=DESK, **options):
    page = launched.new_context(viewport={"width": width, "height": 900}, **options).new_page()
    page.goto(address)
    if token:
        page.get_by_label("Token").fill(token)
        page.get_by_role("button", name="Sign in").click()
        page.get_by_role("button", name="Sign out").wait_for()
        page.wait_for_load_state()
    return page


def begin(page, command, **typed):
    """Opens an action's form and fills it in. Returns the button that sends it."""
    page.get_by_text(f"{command}…").click()
    form = page.locator(f"#{command.lower()}-form")
    for name, text in typed.items():
        form.locator(f"[name={name}]").fill(text)
    return form.get_by_role("button", name=command)


def refusal(page):
    return page.locator(".notice").inner_text()


def reading_problems(page):
    """Returns what keeps a page from being read: sideways scrolling, broken words and serious faults of access."""
    from axe_playwright_python.sync_playwright import Axe

    found = Axe().run(page).response["violations"]
    serious = [f"{v['id']}: {v['nodes'][0]['html']}" for v in found if v["impact"] in ("serious", "critical")]
    wide = page.evaluate("document.documentElement.scrollWidth > innerWidth")
    return [*serious, *page.evaluate(BROKEN_WORDS), *(["it scrolls sideways"] if wide else [])]


def problems_in_any_look(page, name, may_break=""):
    """Returns the reading problems at both widths, light and dark. The words of `may_break` may be broken across lines.

    With SCREENSHOTS set to a folder, it also saves a picture of each look.
    """
    problems = []
    for width, scheme in ((PHONE, "dark"), (PHONE, "light"), (DESK, "dark"), (DESK, "light")):
        page.set_viewport_size({"width": width, "height": 900})
        page.emulate_media(color_scheme=scheme)
        problems += [f"{name}, {width}, {scheme}: {each}" for each in reading_problems(page) if each not in may_break]
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{name}-{width}-{scheme}.png", full_page=True)
    return problems
