// Keeps a page true: it is read again every few seconds, and says so when it cannot be.
const main = document.querySelector("main");
const { address, refresh } = main.dataset;
const warning = document.getElementById("stale");
let readAt = new Date();
let timer;

// After a refused form, the browser is at the form's address and not at the page's.
if (address && new URL(address, location).pathname !== location.pathname) history.replaceState(null, "", address);

// A form in use keeps what was typed, and the state that it was opened on. The service then says what has changed.
function inUse(node) {
  if (!node.matches?.("form, details.action")) return false;
  return Boolean(node.open || node.dataset.edited || node.contains(document.activeElement));
}

// Makes a node like its fresh copy, and leaves alone what is the same, so that focus and selection stay.
function update(node, fresh) {
  if (inUse(node) || node.isEqualNode(fresh)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) return void (node.nodeValue = fresh.nodeValue);
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open") continue;
    if (fresh.hasAttribute(name)) node.setAttribute(name, fresh.getAttribute(name));
    else node.removeAttribute(name);
  }
  const kind = (child) => `${child.nodeName}#${child.id ?? ""}`;
  const unused = Map.groupBy([...node.childNodes].filter((child) => !isOutdated(child)), kind);
  const pairs = [...fresh.childNodes].map((wanted) => [unused.get(kind(wanted))?.shift(), wanted]);
  for (const gone of [...unused.values()].flat()) retire(gone);
  let place = node.firstChild;
  for (const [kept, wanted] of pairs) {
    while (isOutdated(place)) place = place.nextSibling;
    if (kept) update(kept, wanted);
    if (place === kept) place = place.nextSibling;
    else node.insertBefore(kept ?? wanted, place);
  }
}

const isOutdated = (node) => node?.classList?.contains("outdated");

// Removes what the page no longer has. If somebody has typed in it, it stays, and can no longer be sent.
function retire(node) {
  const fields = [...(node.querySelectorAll?.("[data-edited] input[name=reason]") ?? [])];
  if (!fields.some((field) => field.value)) return node.remove();
  node.classList.add("outdated");
  for (const part of [node, ...node.querySelectorAll("[id]")]) part.removeAttribute("id");
  for (const button of node.querySelectorAll("button")) button.disabled = true;
}

// Runs a change to the page, and starts the hold again on each button that it has moved.
function holdingMovedButtons(change) {
  const top = (button) => button.getBoundingClientRect().top;
  const before = [...main.querySelectorAll(".at-once")].map((button) => [button, top(button)]);
  change();
  for (const [button] of before.filter(([each, was]) => top(each) !== was)) {
    button.classList.remove("at-once");
    top(button); // The browser must see the button without its animation once.
    button.classList.add("at-once");
  }
}

// Returns what kept the page from being read, if anything did.
async function read() {
  try {
    const answer = await fetch(address, { signal: AbortSignal.timeout(10000) });
    if (answer.status === 401) return "You are signed out. Load the page again to sign in.";
    if (!answer.ok) return `The service answers ${answer.status}.`;
    const fresh = new DOMParser().parseFromString(await answer.text(), "text/html");
    holdingMovedButtons(() => update(main, fresh.querySelector("main")));
    update(document.querySelector("nav"), fresh.querySelector("nav"));
    readAt = new Date();
  } catch {
    return "The service cannot be reached.";
  }
}

async function keepTrue() {
  const trouble = document.hidden ? undefined : await read();
  const since = `${readAt.toISOString().slice(11, 19)} UTC`;
  const advice = trouble?.includes("service") ? main.querySelector("[data-if-unreachable]")?.dataset.ifUnreachable : "";
  const text = trouble ? `${trouble} This page is from ${since}, and may no longer be true. ${advice ?? ""}` : "";
  if (!document.hidden && warning.textContent !== text) warning.textContent = text;
  clearTimeout(timer);
  timer = setTimeout(keepTrue, 1000 * refresh);
}

if (refresh) {
  timer = setTimeout(keepTrue, 1000 * refresh);
  document.addEventListener("visibilitychange", keepTrue);
}

document.addEventListener("input", (event) => {
  if (event.target.form) event.target.form.dataset.edited = "yes";
});

// A form that is closed follows the page again, so that it opens on the present state.
document.addEventListener("toggle", ({ target }) => target.open || delete target.querySelector("form")?.dataset.edited, true);

// A double click sends a form once.
document.addEventListener("submit", (event) => {
  if (event.timeStamp - event.target.sentAt < 3000) event.preventDefault();
  else event.target.sentAt = event.timeStamp;
});
