// Makes times local, keeps a page up to date, and sends uploads. Only uploads need it.

const when = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
// A date alone is read as midnight in UTC, and must stay that day wherever the browser is.
const day = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeZone: "UTC" });
const asServed = new Map();
let updatedAt = new Date();

function adopt(root) {
  for (const part of root.querySelectorAll("[data-live]")) asServed.set(part.id, part.innerHTML);
  localize(root);
}

function localize(root) {
  for (const time of root.querySelectorAll("time[datetime]")) {
    time.textContent = (time.dateTime.includes("T") ? when : day).format(new Date(time.dateTime));
  }
}

// A form gets a new idempotency key each time that it is served, which must not count as a change.
const withoutKeys = (html) => html.replace(/name="key" value="[^"]*"/g, "");

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(20_000) });
  if (response.redirected) return showStale("Your sign-in has ended.");
  if (!response.ok) return showStale("The service cannot give it now.");
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of page.querySelectorAll("[data-live]")) {
    const shown = document.getElementById(part.id);
    if (!shown || withoutKeys(asServed.get(part.id)) === withoutKeys(part.innerHTML)) continue;
    asServed.set(part.id, part.innerHTML);
    const hadFocus = shown.contains(document.activeElement);
    shown.replaceChildren(...part.childNodes);
    localize(shown);
    if (hadFocus) document.querySelector("main").focus({ preventScroll: true });
  }
  document.body.dataset.refresh = page.body.dataset.refresh;
  updatedAt = new Date();
  document.getElementById("stale").hidden = true;
}

function showStale(cause) {
  const notice = document.getElementById("stale");
  notice.textContent = `This page is as it was at ${when.format(updatedAt)}. ${cause}`;
  notice.hidden = false;
}

async function keepFresh() {
  while (Number(document.body.dataset.refresh) > 0) {
    await new Promise((wake) => setTimeout(wake, 1000 * Number(document.body.dataset.refresh)));
    if (!document.hidden) await refresh().catch(() => showStale("The service cannot be reached."));
  }
}

// Another file or kind is another upload, and so needs another key.
let choices = 0;

async function upload(event) {
  event.preventDefault();
  const form = event.target;
  const [file] = form.elements.file.files;
  const query = new URLSearchParams({ kind: form.elements.kind.value, name: file.name });
  const headers = { "Content-Type": file.type || "application/octet-stream", "Idempotency-Key": `${form.elements.key.value}-${choices}` };
  const status = form.querySelector("output");
  status.textContent = "Uploading…";
  try {
    const response = await fetch(`${form.action}?${query}`, { method: "POST", headers, body: file });
    if (response.ok) return location.reload();
    status.textContent = response.status === 401 ? "Sign in again first." : `Not uploaded: ${(await response.json()).detail}.`;
  } catch {
    status.textContent = "The connection broke. Send it again; it will not be stored twice.";
  }
}

adopt(document);
keepFresh();
document.getElementById("upload")?.addEventListener("submit", upload);
document.getElementById("upload")?.addEventListener("change", () => choices++);
document.querySelector("[aria-invalid=true]")?.focus();
