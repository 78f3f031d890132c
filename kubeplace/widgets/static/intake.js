// Sends a pasted text, or files in parts, to Python. Each request is answered before the next is sent.
const PATIENCE_MS = 15000;
const MEBIBYTE = 2 ** 20;

const newId = () => Math.random().toString(36).slice(2);

function render({ model, el }) {
  const limits = model.get("limits");
  el.classList.add("kp-sheet", "kp-intake", "tex2jax_ignore", "mathjax_ignore");
  el.innerHTML = `
    <section data-place="paste">
      <h4>Paste a manifest</h4>
      <textarea aria-label="Manifest" rows="7" spellcheck="false" wrap="off" autocomplete="off"
        placeholder="YAML or JSON, such as a Deployment or the output of helm template"></textarea>
      <div class="kp-row">
        <input aria-label="Namespace" placeholder="namespace, if it names none" autocomplete="off">
        <button type="button">Apply manifest</button>
      </div>
      <small>It is applied to the copy of the cluster that you see here. Up to ${limits.paste[0] / MEBIBYTE} MiB.</small>
      <div class="kp-local"></div><div class="kp-answer"></div>
    </section>
    <section data-place="upload">
      <h4>Upload a snapshot</h4>
      <div class="kp-row"><button type="button">Choose files…</button></div>
      <input type="file" multiple hidden aria-label="Snapshot files">
      <small>From <code>kubeplace snapshot</code> or <code>kubectl get -o json</code>: JSON or YAML, also compressed or
        in an archive, up to ${limits.upload[0] / MEBIBYTE} MiB unpacked. It replaces the cluster here.</small>
      <p class="kp-remark">What you upload or paste goes to the machine that runs the kernel.
        On Binder or a shared dashboard, that is somebody else's.</p>
      <div class="kp-local"></div><div class="kp-answer"></div>
    </section>`;
  const [paste, upload] = el.querySelectorAll("section");
  const [text, namespace, picker] = el.querySelectorAll("textarea, input");
  const waiting = new Map();

  // What only the page knows, such as the progress, hides Python's older message.
  function say(section, words, isError = false) {
    const local = section.querySelector(".kp-local");
    local.textContent = words;
    local.className = `kp-local ${words ? "kp-remark" : ""} ${isError ? "kp-error" : ""}`;
    local.setAttribute("role", isError ? "alert" : "status");
    section.querySelector(".kp-answer").hidden = Boolean(words);
  }

  function draw() {
    for (const section of [paste, upload]) {
      section.querySelector(".kp-answer").innerHTML = model.get("messages")[section.dataset.place] ?? "";
    }
  }

  // Resolves to whether Python waits for more.
  async function ask(section, words, message, bytes) {
    const request = newId();
    say(section, words);
    const slow = setTimeout(() => {
      say(section, `${words} The kernel has not answered yet. It may be busy, or have stopped.`);
      delete section.dataset.busy;
    }, PATIENCE_MS);
    const goesOn = await new Promise((resolve) => {
      waiting.set(request, resolve);
      model.send({ ...message, request }, undefined, [bytes]);
    });
    clearTimeout(slow);
    if (!goesOn) say(section, "");
    return goesOn;
  }

  function answered({ answers, goes_on }) {
    waiting.get(answers)?.(goes_on);
    waiting.delete(answers);
  }

  // A second click while Python works would apply the same thing twice.
  async function once(section, work) {
    if (section.dataset.busy) return;
    section.dataset.busy = "true";
    try {
      await work();
    } catch (error) {
      say(section, error.message, true);
    }
    delete section.dataset.busy;
  }

  function check(amount, [most, problem]) {
    if (amount > most) throw new Error(problem);
  }

  async function sendText() {
    const bytes = new TextEncoder().encode(text.value || " ");
    check(bytes.length, limits.paste);
    await ask(paste, "Applying…", { paste: true, namespace: namespace.value }, bytes.buffer);
  }

  async function sendFiles(files) {
    const [id, total] = [newId(), files.reduce((sum, file) => sum + file.size, 0)];
    check(files.length, limits.files);
    check(total, limits.upload);
    const empty = files.find((file) => !file.size);
    if (empty) throw new Error(`${empty.name} is empty.`);
    let sent = 0;
    for (const [index, file] of files.entries()) {
      for (let offset = 0; offset < file.size; offset += limits.part) {
        const bytes = await file.slice(offset, offset + limits.part).arrayBuffer();
        const last = (sent += bytes.byteLength) === total;
        const words = last ? "Reading…" : `Sending… ${Math.floor((100 * sent) / total)}%`;
        if (!(await ask(upload, words, { upload: id, file: index, name: file.name, offset, last }, bytes))) return;
      }
    }
  }

  paste.querySelector("button").addEventListener("click", (event) => event.detail < 2 && once(paste, sendText));
  namespace.addEventListener("keydown", (event) => event.key === "Enter" && once(paste, sendText));
  upload.querySelector("button").addEventListener("click", () => picker.click());
  picker.addEventListener("change", () => {
    const files = [...picker.files];
    picker.value = ""; // or choosing the same file again would do nothing
    if (files.length) once(upload, () => sendFiles(files));
  });
  // JupyterLab's one-key shortcuts fire on any focused element that lacks this.
  el.querySelectorAll("textarea, input, button").forEach((control) => (control.dataset.lmSuppressShortcuts = "true"));
  model.on("change:messages", draw);
  model.on("msg:custom", answered);
  draw();
  return () => {
    model.off("change:messages", draw);
    model.off("msg:custom", answered);
  };
}

export default { render };
