// Keeps what is typed into a form, for this tab, until it is known to have been accepted.
// A draft has its form's idempotency key and version, so sending it again is a repeat, and overwrites no newer value.

const SENT = "sent";
// Each round of a task has a draft of its own.
const nameOf = (form) => `${document.body.dataset.user} ${form.action} ${form.elements.namedItem("operation")?.value}`;

function save(form) {
  try {
    sessionStorage.setItem(nameOf(form), JSON.stringify(Object.fromEntries(new FormData(form))));
  } catch {
    // With the storage full or turned off, the form still works.
  }
}

function restore(form) {
  for (const [name, value] of Object.entries(JSON.parse(sessionStorage.getItem(nameOf(form)) ?? "{}"))) {
    const control = form.elements.namedItem(name);
    if (control && !(control instanceof HTMLButtonElement)) control.value = value;
  }
}

const isRefused = document.querySelector("[data-refused]") !== null;
// An accepted form redirects. Without that, the user has come back from a request that got no answer.
const isRedirected = performance.getEntriesByType("navigation")[0]?.redirectCount > 0;
if (isRedirected && !isRefused) sessionStorage.removeItem(sessionStorage.getItem(SENT));
sessionStorage.removeItem(SENT);

for (const form of document.querySelectorAll("form[data-draft]")) {
  // A refused form comes back with its text, and with the key and version to go on with.
  if (isRefused) save(form);
  else restore(form);
  form.addEventListener("input", () => save(form));
  form.addEventListener("submit", () => {
    save(form);
    sessionStorage.setItem(SENT, nameOf(form));
  });
}
document.querySelector("form[action='/console/sign-out']")?.addEventListener("submit", () => sessionStorage.clear());
