// Drives the console in headless Chromium: `node console.js SCENE URL`. Every page that it looks at is checked
// with axe-core, and with SCREENSHOTS=FOLDER also photographed, wide, narrow and dark.
import assert from "node:assert/strict";
import axe from "axe-core";
import { chromium } from "playwright-core";

const [scene, base, otherInstance] = process.argv.slice(2);
const MARKUP = "<img src=x onerror=alert(1)><b>bold</b>";
const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--disable-gpu", "--disable-quic"] });
const wide = { width: 1200, height: 760 };

async function visitor(more) {
  const page = await (await browser.newContext({ baseURL: base, viewport: wide, locale: "en-GB", ...more })).newPage();
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => assert.fail(error));
  page.on("console", (message) => assert.doesNotMatch(message.text(), /Content Security Policy/));
  return page;
}

const press = (page, name) => page.getByRole("button", { name, exact: true }).click();
const follow = (page, name) => page.getByRole("link", { name, exact: true }).first().click();
const sees = (page, text) => page.getByText(text).first().waitFor();
const reaches = (page, state) => page.locator("#state", { hasText: state }).waitFor();

async function look(page, name) {
  await page.waitForLoadState();
  assert.equal(await page.locator("main b, main img:not(.diagram)").count(), 0, `markup is live on ${name}`);
  assert(await page.locator("img").evaluateAll((images) => images.every((image) => !image.complete || image.naturalWidth)));
  await page.evaluate(axe.source);
  for (const [look, viewport, colorScheme] of [
    ["narrow", { width: 390, height: 760 }, "dark"],
    ["wide", wide, "light"],
  ]) {
    await page.setViewportSize(viewport);
    await page.emulateMedia({ colorScheme });
    const { violations } = await page.evaluate(() => window.axe.run({ resultTypes: ["violations"] }));
    const serious = violations.filter(({ impact }) => ["serious", "critical"].includes(impact));
    assert.deepEqual(serious.map(({ id, nodes }) => `${name}, ${look}: ${id} at ${nodes[0].html}`), []);
    assert(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} scrolls sideways`);
    if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}-${look}.png`, fullPage: true });
  }
}

async function signIn(id, role) {
  const page = await visitor();
  await page.goto("/console");
  await page.getByLabel("Your name").fill(id);
  await page.getByLabel(role, { exact: true }).check();
  if (id === "ann") await look(page, "sign-in");
  await press(page, "Sign in");
  return page;
}

async function act(page, url, action) {
  await page.goto(url);
  await follow(page, action);
  await press(page, action);
  await page.waitForURL(url);
}

async function apply(page, activity, floorArea) {
  await page.goto("/console");
  await page.getByText("New case").click();
  await follow(page, "Business licence");
  await page.getByLabel("Applicant").fill("ann");
  await page.getByLabel("Activity").fill(activity);
  await page.getByLabel("Floor area").fill(floorArea);
  await press(page, "Submit");
}

async function behave(page, peer, mood) {
  await page.goto("/console/peers");
  await press(page.getByRole("form", { name: peer }), mood);
  await page.getByRole("form", { name: peer }).getByRole("button", { name: mood, pressed: true }).waitFor();
}

async function work() {
  const [ann, olga, otto] = [await signIn("ann", "applicant"), await signIn("olga", "officer"), await signIn("otto", "officer")];
  const operator = await signIn("opal", "operator");
  await look(olga, "cases-empty");
  for (const name of ["tasks", "jobs", "ops", "ops/inbox?status=parked"]) {
    await operator.goto(`/console/${name}`);
    await look(operator, `${name.replace(/\W.*/, "-inbox")}-empty`);
  }

  await behave(operator, "risk", "Slow");
  await look(operator, "peers");
  await apply(ann, "Bakery", "0");
  await sees(ann, "Floor area in m² is less than the minimum");
  assert.equal(await ann.getByLabel("Activity").inputValue(), "Bakery");
  await look(ann, "form");
  await ann.getByLabel("Floor area").fill("1200");
  const form = await ann.locator("main form").evaluate((form) => Object.fromEntries(new FormData(form)));
  const send = (origin) => ann.request.post(ann.url(), { form, headers: { origin }, maxRedirects: 0 });
  assert.equal((await send("https://elsewhere.example")).status(), 403);
  const [first] = await Promise.all([send(base), send(base)]);
  await press(ann, "Submit");
  await reaches(ann, "Under review");
  const bakery = ann.url();
  assert(bakery.endsWith(first.headers().location));
  await behave(operator, "risk", "Well");

  await press(olga, "Search");
  await olga.getByText("Take the next case").click();
  await press(olga, "Business licence");
  await sees(olga, "need a verified identity document");
  await ann.getByLabel("File").setInputFiles({ name: "passport.pdf", mimeType: "application/pdf", buffer: Buffer.from("%PDF-1.7") });
  await press(ann, "Upload");
  await sees(ann.locator("#documents"), "passport.pdf");
  await olga.reload();
  await press(olga, "Verify");
  await olga.locator("#documents .badge").waitFor();
  await olga.getByLabel("Note").fill("Visited the premises; the plan matches.");
  await press(olga, "Add note");
  await sees(olga.locator("#timeline"), "Visited the premises");
  await act(olga, bakery, "Recommend");
  await sees(olga, "someone else must do this");
  await look(olga, "case");
  await behave(operator, "registry", "Failing");
  await otto.goto(bakery);
  await follow(otto, "Approve");
  await press(otto, "Approve");
  await sees(otto, "got no usable answer");
  await behave(operator, "registry", "Well");
  await press(otto, "Approve");
  await reaches(otto, "Active");
  await press(otto, "Make a packet");
  const [packet] = await Promise.all([otto.waitForEvent("download"), follow(otto, "Download")]);
  assert.match(packet.suggestedFilename(), /^LIC-\d+\.zip$/);
  await ann.reload();
  assert.doesNotMatch(await ann.content(), /Visited the premises|olga|Risk score/);
  await look(ann, "case-own");

  await apply(ann, MARKUP, "80");
  await reaches(ann, "Under review");
  const second = ann.url();
  await ann.getByLabel("File").setInputFiles({ name: "<b>bold.pdf", mimeType: "application/pdf", buffer: Buffer.from("%PDF-1.7") });
  await press(ann, "Upload");
  await sees(ann.locator("#documents"), "<b>bold.pdf");
  await act(olga, second, "Recommend");
  await olga.getByLabel("Note").fill(MARKUP);
  await press(olga, "Add note");
  await behave(operator, "ledger", "Silent");
  await act(otto, second, "Approve");
  await reaches(otto, "Activating");
  await behave(operator, "payments", "Failing");
  await behave(operator, "ledger", "Refusing");
  await act(ann, second, "Withdraw");
  await sees(otto, "Needs attention");
  await look(otto, "case-stuck");

  const post = (path, token, data) => operator.request.post(path, { data, headers: { authorization: `Bearer ${token}` } });
  await post("/v1/events", process.env.PEER_TOKEN, { specversion: "1.0", id: MARKUP, source: "/risk", type: "risk.calculated", subject: MARKUP, data: { text: MARKUP } });
  await operator.goto("/console/ops");
  await look(operator, "ops");
  await follow(operator, "Rejected");
  await look(operator, "ops-inbox");
  await follow(operator, "risk.calculated");
  await look(operator, "ops-message");
  await follow(operator, "Discard");
  await operator.getByLabel("Reason").fill("Sent by mistake");
  await press(operator, "Discard the message");
  await sees(operator, "Succeeded");
  await look(operator, "jobs");
  await operator.goto("/console/ops/types/licence");
  await look(operator, "ops-type");
  await behave(operator, "payments", "Well");
  await operator.goto("/console/ops");
  await follow(operator, second.split("/").pop());
  await look(operator, "ops-repair");
  assert.equal(await operator.getByRole("link", { name: /Clear the attention|Run the timers/ }).count(), 0);
  await follow(operator, "Resolve");
  const offered = await operator.getByLabel("What is true at the peer").locator("option").allTextContents();
  assert.deepEqual(offered.map((text) => text.split(".")[0]), ["", "It still stands", "It has been taken back"]);
  await follow(operator, "Back");
  await follow(operator, "Retry");
  await operator.getByLabel("Reason").fill("Payments is mended");
  await press(operator, "Retry the step");
  await sees(operator, "Every step is settled");

  const building = { applicantId: "ann", address: "Kade 1", works: "extension", receivedOn: new Date().toISOString().slice(0, 10) };
  const opened = await (await post("/v1/cases/building", process.env.OFFICER_TOKEN, { data: building })).json();
  await act(olga, `${base}/console/cases/building/${opened.case.number}`, "Ask for advice");
  const planner = await signIn("pia", "planner");
  await follow(planner, "Tasks");
  await look(planner, "tasks");
  await follow(planner, "Planning advice");
  await planner.getByLabel("Favourable").selectOption("No");
  await press(planner, "Planning advice");
  await sees(planner.locator("#timeline"), "Planning advice");
  await olga.goto("/console?view=all");
  assert.equal(await olga.locator("tbody tr").count(), 3);
  await look(olga, "cases");
  await olga.goto("/console?view=all&type=licence&data.activity=Bakery");
  assert.equal(await olga.locator("tbody tr").count(), 1);
  assert.equal((await olga.goto("/console/ops")).status(), 403);
  await look(olga, "trouble");
}

// Each part is a way in which work was lost or doubled, or a page said what is not so.
async function faults() {
  const page = await visitor({ timezoneId: "Europe/Helsinki" });
  await page.goto("/console");
  await page.getByLabel("Your name").fill("olga");
  for (const role of ["officer", "manager"]) await page.getByLabel(role, { exact: true }).check();
  await page.getByLabel("Tenant").fill("north");
  await page.getByLabel("Other claims").fill('{"region": "coast"}');
  await press(page, "Sign in");

  await page.goto("/console/do/cases/stall");
  await page.getByLabel("Size").selectOption("Very large");
  await page.getByLabel("Days").fill("9");
  await press(page, "Submit");
  await reaches(page, "Open");
  const stall = page.url();
  await sees(page.locator("#data"), "north coast");
  await sees(page.locator("#data"), "Very large");
  await page.goBack();
  assert.equal(await page.getByLabel("Size").inputValue(), "");

  await page.goto(stall);
  const due = page.locator("#progress dd time").filter({ hasText: /^\d+ \w+ \d{4}$/ });
  assert.equal(await due.textContent(), "30 Mar 2099");
  await page.getByLabel("Note").fill("Half a thought");
  await press(page, "Take this case");
  await page.getByRole("button", { name: "Release" }).waitFor();
  await page.waitForLoadState();
  assert.equal(await page.getByLabel("Note").inputValue(), "Half a thought");

  // The note arrives, and its answer does not.
  await page.route("**/notes", (route) => route.fetch({ headers: { ...route.request().headers(), origin: base } }).then(() => route.abort()), { times: 1 });
  await Promise.all([page.waitForEvent("framenavigated"), press(page, "Add note")]);
  await page.goto(stall);
  assert.equal(await page.getByLabel("Note").inputValue(), "Half a thought");
  await Promise.all([page.waitForEvent("load"), press(page, "Add note")]);
  assert.equal(await page.locator("#timeline .note").count(), 1);
  assert.equal(await page.getByLabel("Note").inputValue(), "");

  await page.route("**/documents?*", (route) => route.fetch({ headers: { ...route.request().headers(), origin: base }, postData: "one" }).then(() => route.abort()), { times: 1 });
  for (const [name, result] of [["one.txt", "The connection broke"], ["two.txt", "two.txt"]]) {
    await page.getByLabel("File").setInputFiles({ name, mimeType: "text/plain", buffer: Buffer.from(name) });
    await press(page, "Upload");
    await sees(page, result);
  }

  await follow(page, "Assign");
  await press(page, "Assign");
  await sees(page.locator("#progress"), "No one");
  await follow(page, "Amend");
  assert.equal(await page.getByLabel("Days").inputValue(), "9");
  await act(page, stall, "Close");

  for (const [query, count] of [["", 0], ["q=very", 1], ["view=all&data.days.gte=9", 1], ["view=all&data.days.gte=10", 0]]) {
    await page.goto(`/console?type=stall&${query}`);
    assert.equal(await page.locator("tbody tr").count(), count, query);
  }
  await page.getByLabel("Days, from").fill("");
  await page.getByLabel("Size").selectOption("Very large");
  await press(page, "Search");
  await sees(page.locator("tbody"), "Very large");
  await look(page, "cases-filtered");

  await page.clock.install();
  await page.goto(stall);
  await page.route(stall, (route) => route.fulfill({ status: 503 }), { times: 1 });
  await page.clock.fastForward(61_000);
  await sees(page, "This page is as it was at");
  await page.clock.fastForward(61_000);
  await page.locator("#stale").waitFor({ state: "hidden" });
}

async function oidc() {
  const page = await visitor();
  assert.equal((await page.goto("/console/sign-in/end?state=forged&code=1")).status(), 401);
  assert.equal((await page.request.post("/console/sign-in", { form: { id: "x" }, headers: { origin: base } })).status(), 403);
  await page.goto("/console/tasks");
  await follow(page, "Sign in with your organisation");
  await sees(page, "No task is waiting");
  assert.equal(await page.evaluate(() => document.cookie), "");
  await page.goto(`${otherInstance}/console`);
  await sees(page, "olga");
  const cookies = await page.context().cookies();
  await press(page, "Sign out");
  await press(page, "End the session");
  await sees(page, "Signed out at the provider");
  assert(!(await page.context().cookies()).some(({ name }) => name === "_session" || name === "casework-session"));

  // A copy of the cookies, made before signing out, opens nothing.
  await page.context().addCookies(cookies);
  for (const instance of [base, otherInstance]) {
    await page.goto(`${instance}/console`);
    await sees(page, "Sign in with your organisation");
  }
}

try {
  await { work, faults, oidc }[scene]();
} finally {
  await browser.close();
}
