// The page's requests to its server.

const dialog = document.getElementById("key-dialog");

/** Resolves to whether a key was given. It lasts as long as the tab. */
function askForKey() {
  const field = document.getElementById("key");
  const hint = sessionStorage.getItem("key") ? "The server refused that key." : "This server needs an API key.";
  document.getElementById("key-hint").textContent = hint;
  dialog.returnValue = field.value = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      if (dialog.returnValue) sessionStorage.setItem("key", field.value.trim());
      resolve(Boolean(dialog.returnValue));
    };
  });
}

async function request(path, options = {}) {
  const key = sessionStorage.getItem("key");
  // Not Authorization, which a proxy may use for a password of its own.
  const headers = { "Content-Type": "application/json", ...(key && { "x-api-key": key }) };
  const response = await fetch(path, { ...options, headers });
  if (response.ok) return response;
  if (response.status === 401 && (await askForKey())) return request(path, options);
  const body = await response.json().catch(() => null);
  throw new Error(body?.error?.message ?? `The server answered ${response.status} ${response.statusText}.`);
}

export async function chatModels() {
  const { data } = await (await request("v1/models")).json();
  return data.filter((model) => model.skills.includes("completion")).map((model) => model.id);
}

/** Yields the chunks of a streamed answer. */
export async function* streamChat(settings, signal) {
  const body = JSON.stringify({ ...settings, stream: true, stream_options: { include_usage: true } });
  const response = await request("v1/chat/completions", { method: "POST", body, signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    const lines = (rest + part.value).split("\n");
    rest = lines.pop();
    for (const line of lines.filter((text) => text.startsWith("data: "))) {
      if (line === "data: [DONE]") return;
      const chunk = JSON.parse(line.slice("data: ".length));
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk;
    }
  }
  throw new Error("The connection ended before the answer did.");
}
