// What only the daemon's page does: it asks for its content, follows links in place, and accepts findings.

const REFRESH_MS = 2000, LIVE_MS = 6000, PATIENCE_MS = 30000;
const accepting = new Map();
let timer = 0, asked = 0, freshAt = null, failure = "";

// The body as JSON, or an Error with words for the reader and the status of the answer.
async function ask(path, options = {}) {
  const answer = await fetch(path, { signal: AbortSignal.timeout(PATIENCE_MS), ...options }).catch(() => null);
  const body = await answer?.json().catch(() => null);
  if (answer?.ok && body) return body;
  const words = body?.error ? `The daemon says: ${body.error}.` : "The daemon does not answer.";
  return Object.assign(new Error(words), { status: answer?.status });
}

async function refresh() {
  const began = Date.now(), turn = ++asked;
  clearTimeout(timer);
  if (!document.hidden || !content) {
    const fresh = await ask(`page.json${location.search}`);
    if (turn !== asked) return;
    failure = fresh instanceof Error ? fresh.message : "";
    if (!failure) {
      [content, freshAt] = [fresh, began];
      if (!location.search) history.replaceState(null, "", content.address);
      render();
    }
    showStatus();
  }
  // A busy daemon is asked less often.
  timer = setTimeout(refresh, clamp(10 * (Date.now() - began), REFRESH_MS, PATIENCE_MS));
}

function showStatus() {
  const age = Date.now() - freshAt, trouble = failure || content?.trouble, live = age < LIVE_MS && !trouble;
  byId("status").className = live ? "good" : trouble ? "bad" : "warn";
  patch(byId("status"), live ? "live" : freshAt ? `${Math.round(age / 1000)} s old` : "loading");
  const stale = failure && freshAt && ` This page is out of date: it is from ${moment(freshAt / 1000, 1, true)}.`;
  patch(byId("notice"), trouble, stale);
}

// What is on the page belongs to the old address, so it goes at once.
function addressChanged() {
  const legacy = location.hash.startsWith("#job=") && `?${location.hash.slice(1)}`;
  if (legacy) history.replaceState(null, "", legacy);
  if (content) {
    [content, freshAt] = [{ ...content, title: "Loading", blocks: [] }, null];
    render();
  }
  showStatus();
  refresh();
}

function followLink(event) {
  const href = event.target.closest("a")?.getAttribute("href");
  if (!href?.startsWith("?") || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.pushState(null, "", href);
  if (narrow.matches) byId("menu").open = false;
  scrollTo(0, 0);
  addressChanged();
}

// To accept cannot be undone, so it takes two presses.
function acceptButton(id) {
  const { sure, error } = accepting.get(id) ?? {};
  const remember = (state) => {
    accepting.set(id, state);
    render();
  };
  const send = async ({ currentTarget }) => {
    const token = currentTarget.parentNode.querySelector("input")?.value.trim();
    const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
    const answer = await ask(`api/v1/findings/${encodeURIComponent(id)}/accept`, { method: "POST", headers });
    if (answer instanceof Error) {
      remember({ sure, error: answer.status === 401 ? "The token is missing or wrong." : answer.message });
    }
    refresh();
  };
  const button = (text, onclick) => make("button", { type: "button", onclick }, text);
  return make("div.buttons",
    sure && content.needs_token && make("input", { type: "password", placeholder: "Token", ariaLabel: "The daemon's token" }),
    sure ? [button("Yes, end its alert", send), button("Cancel", () => remember({}))]
      : button("Accept as the new normal", () => remember({ sure: true })),
    error && make("p.bad", { role: "alert" }, error));
}

document.onclick = followLink;
document.onvisibilitychange = refresh;
onpopstate = addressChanged;
setInterval(showStatus, 1000);
addressChanged();
