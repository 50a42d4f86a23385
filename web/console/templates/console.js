// Keeps a page true: it is read again every few seconds, and says so when it cannot be.

const READ_TIMEOUT_MS = 10000;
const DOUBLE_CLICK_MS = 3000;

const main = document.querySelector("main");
const warning = document.getElementById("stale");
const { address, refresh } = main.dataset;

let lastRead = new Date();
let nextRead;

// Updating the page in place

// Makes a node like its fresh copy, and leaves alone what is the same, so that focus and selection stay.
function update(node, fresh) {
  if (isInUse(node) || node.isEqualNode(fresh)) {
    return;
  }
  if (node.nodeType === Node.ELEMENT_NODE) {
    updateAttributes(node, fresh);
    updateChildren(node, fresh);
  } else {
    node.nodeValue = fresh.nodeValue;
  }
}

function updateAttributes(element, fresh) {
  const names = new Set([...element.getAttributeNames(), ...fresh.getAttributeNames()]);
  // What the reader has opened stays open.
  names.delete("open");
  for (const name of names) {
    if (fresh.hasAttribute(name)) {
      element.setAttribute(name, fresh.getAttribute(name));
    } else {
      element.removeAttribute(name);
    }
  }
}

// Each fresh child takes the first present one with the same tag and id, or else is inserted.
function updateChildren(element, fresh) {
  const present = [...element.childNodes].filter((child) => !isOutdated(child));
  const unmatched = Map.groupBy(present, tagAndId);
  const pairs = [...fresh.childNodes].map((wanted) => [unmatched.get(tagAndId(wanted))?.shift(), wanted]);
  for (const gone of [...unmatched.values()].flat()) {
    retire(gone);
  }

  let place = element.firstChild;
  for (const [kept, wanted] of pairs) {
    while (isOutdated(place)) {
      place = place.nextSibling;
    }
    if (kept) {
      update(kept, wanted);
    }
    if (place === kept) {
      place = place.nextSibling;
    } else {
      element.insertBefore(kept ?? wanted, place);
    }
  }
}

function tagAndId(node) {
  return `${node.nodeName}#${node.id ?? ""}`;
}

// A form in use keeps what was typed, and the state that it was opened on. The service then says what has changed.
function isInUse(node) {
  if (!node.matches?.("form, details.action")) {
    return false;
  }
  return Boolean(node.open || node.dataset.edited || node.contains(document.activeElement));
}

function isOutdated(node) {
  return node?.classList?.contains("outdated");
}

// Removes what the page no longer has. If somebody has typed in it, it stays, and can no longer be sent.
function retire(node) {
  const reasons = node.querySelectorAll?.("[data-edited] input[name=reason]") ?? [];
  const hasTypedText = [...reasons].some((field) => field.value);
  if (!hasTypedText) {
    node.remove();
    return;
  }
  node.classList.add("outdated");
  for (const part of [node, ...node.querySelectorAll("[id]")]) {
    part.removeAttribute("id");
  }
  for (const button of node.querySelectorAll("button")) {
    button.disabled = true;
  }
}

// Runs a change to the page, and starts the hold again on each one-click button that it has moved.
function holdingMovedButtons(change) {
  const buttons = [...main.querySelectorAll(".at-once")];
  const topsBefore = buttons.map(topOf);
  change();
  const moved = buttons.filter((button, index) => topOf(button) !== topsBefore[index]);
  for (const button of moved) {
    button.classList.remove("at-once");
    // Measuring makes the browser see the button without its animation once.
    topOf(button);
    button.classList.add("at-once");
  }
}

function topOf(element) {
  return element.getBoundingClientRect().top;
}

// Reading the page again

// Returns the warning to show, which is empty if the page is up to date.
async function readAgain() {
  try {
    const answer = await fetch(address, { signal: AbortSignal.timeout(READ_TIMEOUT_MS) });
    if (!answer.ok) {
      return warningFor(answer.status);
    }
    show(await answer.text());
    return "";
  } catch {
    return staleWarning("The service cannot be reached.", adviceForOutage());
  }
}

function show(html) {
  const fresh = new DOMParser().parseFromString(html, "text/html");
  holdingMovedButtons(() => update(main, fresh.querySelector("main")));
  update(document.querySelector("nav"), fresh.querySelector("nav"));
  lastRead = new Date();
}

function warningFor(status) {
  if (status === 401) {
    return staleWarning("You are signed out.", "Load the page again to sign in.");
  }
  if (status === 403) {
    return staleWarning("You are no longer signed in to this page's project.", "Its forms will do nothing.");
  }
  // A proxy answers with 502 or the like for a service that has stopped.
  const advice = status >= 500 ? adviceForOutage() : "";
  return staleWarning(`The service answers ${status}.`, advice);
}

function staleWarning(trouble, advice) {
  const time = lastRead.toISOString().slice(11, 19);
  return `${trouble} This page is from ${time} UTC, and may no longer be true. ${advice}`.trim();
}

// The page says beforehand what an outage would mean, since nobody can be asked once there is one.
function adviceForOutage() {
  const advisers = [...main.querySelectorAll("[data-if-unreachable]")];
  return advisers.map((element) => element.dataset.ifUnreachable).join(" ");
}

async function keepTrue() {
  if (!document.hidden) {
    const text = await readAgain();
    // A screen reader would announce the same text again.
    if (warning.textContent !== text) {
      warning.textContent = text;
    }
  }
  scheduleNextRead();
}

function scheduleNextRead() {
  clearTimeout(nextRead);
  nextRead = setTimeout(keepTrue, 1000 * refresh);
}

// Forms

function markAsEdited(event) {
  const form = event.target.form;
  if (form) {
    form.dataset.edited = "yes";
  }
}

// A form that is closed follows the page again, so that it opens on the present state.
function forgetEditsOnClose(event) {
  const details = event.target;
  const form = details.querySelector("form");
  if (form && !details.open) {
    delete form.dataset.edited;
  }
}

function sendOnlyOnce(event) {
  const form = event.target;
  if (event.timeStamp - form.sentAt < DOUBLE_CLICK_MS) {
    event.preventDefault();
  } else {
    form.sentAt = event.timeStamp;
  }
}

// Addresses

// After a refused form, the browser is at the form's address and not at the page's.
function restoreAddress() {
  if (address && new URL(address, location).pathname !== location.pathname) {
    history.replaceState(null, "", address);
  }
}

// The service never sees the part of a link after the #, such as a run's step, so the sign-in page passes it on.
function keepFragmentThroughSignIn() {
  const wanted = document.querySelector("#sign-in [name=next]");
  if (!wanted || wanted.value.includes("#")) {
    return;
  }
  wanted.value += location.hash;
  const provider = document.getElementById("provider");
  if (provider) {
    provider.search = new URLSearchParams({ next: wanted.value });
  }
}

// Starting

restoreAddress();
keepFragmentThroughSignIn();
document.addEventListener("input", markAsEdited);
document.addEventListener("toggle", forgetEditsOnClose, { capture: true });
document.addEventListener("submit", sendOnlyOnce);
if (refresh) {
  scheduleNextRead();
  document.addEventListener("visibilitychange", keepTrue);
}
