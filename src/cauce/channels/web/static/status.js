// The Status view: what is wrong first, then what is to come, and then the service's parts.

import { read } from "./api.js";
import { $, el, keyedList } from "./dom.js";
import { entryOf, on, state } from "./state.js";
import { counted, dateAndTime } from "./wording.js";

const OPEN_EVERY_MS = 3000;
// While it is closed, only the count beside its link is wanted.
const CLOSED_EVERY_MS = 60_000;

const CARDS = {
  problems: problemsCard,
  schedules: schedulesCard,
  tasks: tasksCard,
  spend: (days) => card("Spend per day", ...chart(days)),
  channels: channelsCard,
  agents: agentsCard,
  workers: workersCard,
  errors: errorsCard,
};

const showCards = keyedList($("status"), ([name, facts]) => CARDS[name](facts));
let timer;
let lastSigns = "";

export function setUpStatus() {
  on("room", () => {
    if (!state.room) refresh();
  });
  on("list", () => {
    const failed = state.conversations.filter((entry) => entry.activity === "failed").length;
    const signs = `${state.isConnected} ${failed}`;
    if (signs !== lastSigns) refresh();
    lastSigns = signs;
  });
}

async function refresh() {
  clearTimeout(timer);
  // The banner above says that cauce is away.
  const status = state.isConnected && (await read("status").catch(() => null));
  if (status) {
    $("problem-count").hidden = !status.problems.length;
    $("problem-count").textContent = counted(status.problems.length, "problem");
    showCards(Object.keys(CARDS).map((name) => [name, status[name]]));
  }
  clearTimeout(timer);
  timer = setTimeout(refresh, state.room ? CLOSED_EVERY_MS : OPEN_EVERY_MS);
}

const dollars = (usd) => `$${usd.toFixed(usd && usd < 0.01 ? 4 : 2)}`;
const quiet = (text) => el("p", { className: "quiet" }, text);
const card = (title, ...body) => el("section", { className: "card" }, el("h2", {}, title), ...body);
const health = (isGood, text) =>
  el("span", { className: isGood ? "health good" : "health bad" }, text);

// cauce puts the names of keys and commands between backticks.
function withCode(text) {
  return text.split(/`([^`]+)`/).map((part, place) => (place % 2 ? el("code", {}, part) : part));
}

// A link, if it is a conversation of this page.
function place({ channel, room }) {
  const entry = channel.startsWith("web:") && entryOf(room);
  return entry ? el("a", { href: `#${room}` }, entry.title) : `${channel}, ${room}`;
}

// On a phone each row is a block, in which a cell shows its `data-label`.
function table(labels, rows, empty) {
  if (!rows.length) return quiet(empty);
  const cell = (content, column) => {
    const element = el("td", {}, el("span", {}, content));
    element.dataset.label = labels[column];
    return element;
  };
  const head = el("thead", {}, el("tr", {}, ...labels.map((label) => el("th", {}, label))));
  return el(
    "table",
    {},
    head,
    el("tbody", {}, ...rows.map((cells) => el("tr", {}, ...cells.map(cell)))),
  );
}

function problemsCard(problems) {
  if (!problems.length)
    return card("Problems", el("p", {}, health(true, "Nothing is known to be wrong.")));
  const element = card("Problems", el("ul", {}, ...problems.map(problemElement)));
  element.classList.add("problems");
  return element;
}

function problemElement(problem) {
  const { title, detail, remedy, at, room } = problem;
  const item = el("li", {}, el("h3", {}, ...withCode(title)));
  if (room)
    item.append(el("p", { className: "quiet" }, place(problem), at ? ` · ${dateAndTime(at)}` : ""));
  if (detail) item.append(el("p", {}, ...withCode(detail)));
  item.append(el("p", {}, el("strong", {}, "What to do: "), ...withCode(remedy)));
  return item;
}

function schedulesCard(schedules) {
  const rows = schedules.map((each) => {
    const next = each.due ? dateAndTime(each.due) : health(false, "paused");
    return [next, `${each.name}: ${each.prompt}`, each.timing, place(each)];
  });
  return card("Schedules", table(["Next", "Schedule", "Timing", "Where"], rows, "There are none."));
}

function tasksCard(tasks) {
  const rows = tasks.map((task) => [
    el("code", {}, task.title),
    task.kind,
    dateAndTime(task.started),
    place(task),
  ]);
  return card(
    "Background tasks",
    table(["Task", "Kind", "Since", "Where"], rows, "None is running."),
  );
}

function channelsCard(channels) {
  const rows = channels.map(({ name, agent, running, connected }) => {
    return [name, agent, running, health(connected, connected ? "connected" : "away")];
  });
  return card(
    "Channels",
    table(["Channel", "Agent", "Turns running", "State"], rows, "None has started."),
  );
}

function agentsCard(agents) {
  const rows = agents.map((agent) => {
    const pool = Object.entries(agent.pool).map(([name, count]) => `${count} ${name}`);
    return [agent.name, agent.model, agent.runs_on ?? "this machine", pool.join(", ") || "none"];
  });
  return card("Agents", table(["Agent", "Model", "Runs on", "Pool"], rows, "None has started."));
}

function workersCard(workers) {
  const rows = workers.map(({ worker, labels, running, capacity, draining }) => {
    return [
      worker,
      labels.join(", "),
      `${running} of ${capacity}`,
      health(!draining, draining ? "draining" : "ready"),
    ];
  });
  return card(
    "Workers",
    table(["Worker", "Labels", "Turns", "State"], rows, "No workers are connected."),
  );
}

function errorsCard(errors) {
  const rows = errors.map(({ time, message }) => [dateAndTime(Date.parse(time) / 1000), message]);
  return card("Recent errors", table(["Time", "Message"], rows.reverse(), "None since the start."));
}

function chart(days) {
  const most = Math.max(...days.map((day) => day.usd));
  const total = days.reduce((sum, day) => sum + day.usd, 0);
  const today = days.at(-1).usd;
  const sentences = [
    `${dollars(total)} in ${days.length} days, ${dollars(today)} today,`,
    `at most ${dollars(most)} in a day.`,
  ];
  if (days.some((day) => day.estimated))
    sentences.push("Some of it is estimated from a similar model's price.");
  if (days.some((day) => day.unpriced)) sentences.push("Tokens of unknown price are left out.");
  const columns = days.map((day) => chartColumn(day, most));
  return [quiet(sentences.join(" ")), el("div", { className: "chart" }, ...columns)];
}

function chartColumn({ day, usd, tokens, unpriced, estimated }, most) {
  let title = `${day}: ${dollars(usd)}`;
  if (estimated) title += " (estimated)";
  title += `, ${tokens.toLocaleString()} tokens`;
  if (unpriced) title += ", some of unknown price";
  const bar = el("i");
  bar.style.height = `${most ? (100 * usd) / most : 0}%`;
  const dayOfMonth = String(Number(day.slice(8)));
  const column = el("div", { className: "column", title, role: "img", ariaLabel: title });
  column.append(el("div", {}, bar), el("span", {}, dayOfMonth));
  return column;
}
