// The labelling page. All text from the study is set as text, never as markup.
const $ = (id) => document.getElementById(id);
const KEY_NAMES = { ArrowLeft: "←", ArrowRight: "→" };
const ZOOMS = [1, 2, 4];

// A browser may deny storage to a page inside a notebook, which then asks for the name after each reload.
let remembered = {};
try {
  remembered = localStorage;
} catch {}

let judge = remembered.judge ?? "";
let state = {};
let busy = false;
let shownAt = 0;
let zoom = 0;
let turns = 0;

// Resends until the server answers. That is safe, as it takes each ticket once.
async function post(action, body) {
  for (;;) {
    try {
      const response = await fetch(`api/${action}`, {
        method: "POST",
        headers: { "Content-Type": "application/json" },
        body: JSON.stringify({ judge, ...body }),
        signal: AbortSignal.timeout(20000),
      });
      if (response.status < 500) return await response.json();
    } catch {
      // The server is away.
    }
    $("notice").textContent = "The server does not answer. Keep this page open: it is trying again.";
    await new Promise((resolve) => setTimeout(resolve, 1000));
  }
}

async function act(action, body = {}) {
  if (busy) return;
  busy = true;
  document.body.dataset.ready = "";
  const reply = await post(action, body);
  $("notice").textContent = reply.error ?? reply.reveal ?? "";
  if (!reply.error) await show(reply);
  busy = false;
  document.body.dataset.ready = "yes";
}

function answer(value) {
  if (state.ticket) act("answer", { ticket: state.ticket, answer: value, duration: (performance.now() - shownAt) / 1000 });
}

function element(tag, className, text) {
  return Object.assign(document.createElement(tag), { className, textContent: text, dir: "auto" });
}

// The second click of a double click would land on the next item.
const once = (handler) => (event) => event.detail < 2 && handler();

function choiceButton(choice) {
  const button = element("button", choice.text === null ? "" : "card", "");
  const label = element("span", "label", choice.label);
  label.append(" ", element("kbd", "", KEY_NAMES[choice.key] ?? choice.key.toUpperCase()));
  button.append(label);
  if (choice.text !== null) button.append(element("span", "text", choice.text));
  button.dataset.value = choice.value;
  button.onclick = once(() => answer(choice.value));
  return button;
}

async function show(next) {
  state = next;
  const { view } = state;
  let visible = true;
  if (view) {
    $("picture").style.visibility = "hidden";
    $("picture").src = `image/${state.ticket}`;
    visible = await $("picture").decode().then(() => true, () => false);
    if (!visible) $("notice").textContent = "This image could not be loaded. Reload the page, or skip it.";
    $("question").textContent = view.question;
    $("instruction").textContent = view.instruction;
    $("rules").hidden = !view.instruction;
    $("counting").hidden = view.choices.length > 0 || !visible;
    $("choices").replaceChildren(...view.choices.map(choiceButton));
    for (const button of $("choices").children) button.disabled = !visible;
  }
  document.title = $("title").textContent = state.title;
  $("welcome").hidden = Boolean(state.judge);
  $("work").hidden = $("skip").hidden = !view;
  $("finished").hidden = !state.judge || Boolean(view);
  $("undo").hidden = !state.can_undo;
  $("undo").disabled = !state.last;
  $("rename").hidden = !state.judge || state.judge !== judge;
  $("rename").textContent = state.judge;
  Object.assign($("bar"), { max: state.total, value: state.done ?? 0 });
  $("progress").textContent = state.judge ? `${state.done} of ${state.total}, ${state.mine} by you` : "";
  zoom = turns = 0;
  if (view && visible) layOut();
  $("number").value = "";
  $(state.judge ? "number" : "name").focus();
  scrollTo(0, 0);
  shownAt = performance.now();
}

// Sizes the picture's box as it is after turning, so that a zoomed picture scrolls to every edge.
function layOut(x = 0.5, y = 0.5) {
  const [frame, picture] = [$("frame"), $("picture")];
  const size = [picture.naturalWidth, picture.naturalHeight];
  const [width, height] = turns % 2 ? [size[1], size[0]] : size;
  const scale = Math.min(frame.offsetWidth / width, frame.offsetHeight / height) * ZOOMS[zoom];
  Object.assign($("canvas").style, { width: `${Math.floor(width * scale)}px`, height: `${Math.floor(height * scale)}px` });
  Object.assign(picture.style, { width: `${size[0] * scale}px`, rotate: `${90 * turns}deg`, visibility: "visible" });
  frame.scrollTo(x * frame.scrollWidth - frame.clientWidth / 2, y * frame.scrollHeight - frame.clientHeight / 2);
}

function zoomIn(x, y) {
  zoom = (zoom + 1) % ZOOMS.length;
  layOut(x, y);
}

$("zoom").onclick = () => zoomIn();
$("canvas").onclick = (event) => {
  const box = $("canvas").getBoundingClientRect();
  zoomIn((event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height);
};
$("rotate").onclick = () => {
  turns += 1;
  layOut();
};
$("skip").onclick = once(() => answer(null));
$("undo").onclick = once(() => act("undo", { ticket: state.last }));
$("counting").onsubmit = (event) => {
  event.preventDefault();
  answer($("number").value);
};

function become(name) {
  judge = name.trim().replace(/\s+/g, " ");
  remembered.judge = judge;
  act("next");
}
$("rename").onclick = () => become("");
$("welcome").onsubmit = (event) => {
  event.preventDefault();
  become($("name").value);
};

addEventListener("resize", () => state.view && layOut());
addEventListener("keydown", (event) => {
  if (!state.judge || event.ctrlKey || event.metaKey || event.altKey) return;
  const pan = { ArrowLeft: [-80, 0], ArrowRight: [80, 0], ArrowUp: [0, -80], ArrowDown: [0, 80] }[event.key];
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const position = state.view?.choices.findIndex((choice) => choice.key === key) ?? -1;
  const button = $("choices").children[position] ?? $({ z: "zoom", r: "rotate", s: "skip", u: "undo" }[key]);
  if (pan && event.shiftKey) $("frame").scrollBy(...pan);
  else if (!button) return;
  else if (!event.repeat && !button.hidden) button.click();
  event.preventDefault();
});

act("next");
