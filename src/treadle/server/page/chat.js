import { chatModels, streamChat } from "./api.js";
import { element, showMarkdown } from "./markdown.js";

const byId = (id) => document.getElementById(id);
const [scroller, prompt, settings] = ["scroller", "prompt", "settings"].map(byId);

// Kept for as long as the tab, so that a reload loses nothing.
let messages = JSON.parse(sessionStorage.getItem("messages") ?? "[]");
let running = null; // the AbortController of the answer under way

function showProblem(text) {
  Object.assign(byId("problem"), { textContent: text, hidden: !text });
}

/** Adds a message to the page, and returns its node and the function that redraws it. */
function addView(message) {
  const node = byId("messages").appendChild(element("article", { className: message.role }));
  if (message.role === "user") {
    node.textContent = message.content;
    return { node };
  }
  const thought = element("div", { className: "thought" });
  const folded = element("details", {}, [element("summary", {}, ["Reasoning"]), thought]);
  const answer = element("div", { className: "answer" });
  const figures = element("p", { className: "figures" });
  node.append(folded, answer, figures);
  const draw = () => {
    const follows = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
    folded.hidden = !message.reasoning;
    thought.textContent = message.reasoning;
    showMarkdown(answer, message.content);
    figures.textContent = message.figures;
    if (follows) scroller.scrollTop = scroller.scrollHeight;
  };
  draw();
  return { node, draw };
}

function requestOf(history) {
  const { system, reasoning_effort, ...numbers } = Object.fromEntries(new FormData(settings));
  const turns = history.map(({ role, content, reasoning }) => ({ role, content, reasoning_content: reasoning }));
  return {
    model: byId("model").value,
    messages: system ? [{ role: "system", content: system }, ...turns] : turns,
    reasoning_effort: reasoning_effort || null,
    ...Object.fromEntries(Object.entries(numbers).map(([name, text]) => [name, text ? Number(text) : null])),
  };
}

/** The first token comes with the prompt, so it has no part in the speed. */
function figuresOf(tokens, milliseconds) {
  const count = `${tokens} token${tokens === 1 ? "" : "s"}`;
  return tokens > 1 && milliseconds > 0 ? `${count} · ${((1000 * (tokens - 1)) / milliseconds).toFixed(1)} tokens/s` : count;
}

async function receive(request, answer, draw) {
  let [parts, start, frame, ending] = [0, 0, 0, ""];
  for await (const { choices, usage, timings } of streamChat(request, running.signal)) {
    const { content = "", reasoning_content: reasoning = "" } = choices[0]?.delta ?? {};
    answer.content += content;
    answer.reasoning += reasoning;
    if (content || reasoning) {
      start ||= performance.now();
      parts += 1; // nearly always one token; the last chunk has the true count
      answer.figures = figuresOf(parts, performance.now() - start);
    }
    if (choices[0]?.finish_reason === "length") ending = " · cut off at the limit";
    if (usage) answer.figures = figuresOf(usage.completion_tokens, timings.decode_ms) + ending;
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(draw);
  }
}

function setRunning(controller) {
  running = controller;
  byId("send").hidden = Boolean(running);
  byId("stop").hidden = !running;
}

async function send(text) {
  const history = messages;
  const question = { role: "user", content: text };
  const answer = { role: "assistant", content: "", reasoning: "", figures: "Reading…" };
  const [asked, answered] = [question, answer].map(addView);
  scroller.scrollTop = scroller.scrollHeight;
  showProblem("");
  setRunning(new AbortController());
  try {
    await receive(requestOf([...history, question]), answer, answered.draw);
    history.push(question, answer);
  } catch (error) {
    if (error.name !== "AbortError") showProblem(error.message);
    answer.figures += " · stopped";
    if (answer.content || answer.reasoning) {
      history.push(question, answer);
    } else if (history === messages) {
      for (const view of [asked, answered]) view.node.remove();
      setPrompt([text, prompt.value].filter(Boolean).join("\n")); // ready to be sent again
    }
  }
  answered.draw();
  setRunning(null);
  sessionStorage.setItem("messages", JSON.stringify(messages));
}

function setPrompt(text) {
  if (prompt.value !== text) prompt.value = text;
  prompt.style.height = "auto";
  prompt.style.height = `${prompt.scrollHeight + 2}px`;
}

prompt.oninput = () => setPrompt(prompt.value);
prompt.onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  byId("composer").requestSubmit();
};

byId("composer").onsubmit = (event) => {
  event.preventDefault();
  const text = prompt.value;
  if (running || !text.trim()) return;
  setPrompt("");
  send(text);
};

byId("stop").onclick = () => running?.abort();

byId("new-chat").onclick = () => {
  running?.abort();
  messages = [];
  sessionStorage.removeItem("messages");
  byId("messages").replaceChildren();
  showProblem("");
  prompt.focus();
};

byId("open-settings").onclick = () => byId("settings-dialog").showModal();
settings.oninput = () => localStorage.setItem("settings", JSON.stringify([...new FormData(settings)]));

for (const [name, value] of JSON.parse(localStorage.getItem("settings") ?? "[]")) {
  if (settings.elements[name]) settings.elements[name].value = value;
}
messages.forEach(addView);
try {
  const names = await chatModels();
  byId("model").append(...names.map((name) => new Option(name)));
  if (names.length === 0) showProblem("This server has no model that generates text.");
} catch (error) {
  showProblem(error.message);
}
