// Python makes the markup. This swaps it in, and sends back what the user activates or submits.
const STEPS = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 };
const FOCUSABLE = "[tabindex], button, input, select, summary";
const EDITING_KEYS = /^[acvxyzZ]$/;
const REPEATABLE = /^(rows|page) /; // quick clicks on these are meant one by one
const DEBOUNCE_MS = 80;

const all = (el, selector) => [...el.querySelectorAll(selector)];

// A key that identifies a control across redraws.
function nameOf(control) {
  const form = control.closest("form")?.dataset.form;
  return control.dataset.act ?? (form ? `${form} ${control.name}` : control.textContent);
}

function focusSelectedPod(el) {
  const explorer = el.closest(".kp-explorer");
  explorer?.querySelector("[aria-pressed=true][data-act]")?.focus({ preventScroll: true });
}

// The control that takes the focus when the one that had it is gone.
function successorOf(name, controls, earlier) {
  const starting = (verb) => controls.find((control) => control.dataset.act?.startsWith(verb));
  if (/^(node|up) /.test(name)) return starting("up ") ?? starting("node "); // a group was opened or left
  if (controls[0]?.closest("svg")) return undefined;
  return controls.find((control) => nameOf(control) === earlier); // such as the form that a preview was about
}

function redraw(el, markup) {
  const focused = el.contains(document.activeElement) ? document.activeElement : null;
  const place = all(el, FOCUSABLE).indexOf(focused);
  const typed = new Map(all(el, "input, select").map((field) => [nameOf(field), field.value]));
  const unfolded = new Set(all(el, "details[open] > summary").map(nameOf));
  const caret = [focused?.selectionStart, focused?.selectionEnd];

  el.innerHTML = markup;

  for (const field of all(el, "input, select")) {
    if (typed.has(nameOf(field))) field.value = typed.get(nameOf(field));
    if (field.selectedIndex < 0) field.selectedIndex = 0;
  }
  for (const summary of all(el, "summary")) summary.parentNode.open = unfolded.has(nameOf(summary));
  if (!focused) return;
  const now = all(el, FOCUSABLE);
  const same = now.find((control) => nameOf(control) === nameOf(focused));
  const successor = same ?? successorOf(nameOf(focused), now, el.dataset.submitter);
  const next = successor ?? now[Math.min(place, now.length - 1)];
  if (next) next.focus({ preventScroll: true });
  else focusSelectedPod(el);
  if (!same) el.querySelector(".kp-title")?.scrollIntoView({ block: "nearest" });
  if (same?.tagName === "INPUT") same.setSelectionRange(...caret);
}

// JupyterLab takes Enter, the arrows and letters from any focused element that lacks this attribute.
function keepKeys(event) {
  event.target.setAttribute("data-lm-suppress-shortcuts", "true");
}

// That attribute hides every shortcut, so those such as Ctrl+S are sent again from outside the widget.
function passShortcut(event) {
  if (!(event.ctrlKey || event.metaKey) || event.altKey || event.key.length > 1 || EDITING_KEYS.test(event.key)) return;
  event.stopPropagation();
  if (!event.currentTarget.parentElement.dispatchEvent(new KeyboardEvent("keydown", event))) event.preventDefault();
}

// What a click changes can push the focus off the screen. Its redraws may come far apart, so scroll to the focus
// after each, until the user's next input anywhere on the page.
function followFocus(explorer) {
  let [isFollowing, timer] = [false, null];
  const stop = () => (isFollowing = false);
  const start = (event) => {
    isFollowing = event.type === "click" || ["Enter", " "].includes(event.key);
    for (const type of ["pointerdown", "keydown", "wheel"]) {
      document.addEventListener(type, stop, { capture: true, passive: true, once: true });
    }
  };
  for (const type of ["click", "keydown"]) explorer.addEventListener(type, start, { capture: true });
  new MutationObserver(() => {
    clearTimeout(timer);
    timer = setTimeout(() => {
      const focused = document.activeElement;
      if (isFollowing && explorer.contains(focused)) focused.scrollIntoView({ block: "nearest" });
    }, DEBOUNCE_MS);
  }).observe(explorer, { subtree: true, childList: true });
}

// Apply the same key and focus handling to the standard widgets around the picture.
function setUpExplorer(explorer, model) {
  if (!explorer || explorer.dataset.tended) return;
  explorer.dataset.tended = "true";
  let last = null;
  explorer.addEventListener("focusin", (event) => {
    keepKeys(event);
    last = event.target;
  });
  explorer.addEventListener("focusout", (event) => {
    if (event.relatedTarget) last = null;
  });
  const enter = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.ctrlKey) return;
    if (event.target.type === "checkbox") event.target.click();
    if (event.target.closest(".kp-search")) model.send({ act: `find ${event.target.value}` });
  };
  explorer.addEventListener("keydown", enter, { capture: true }); // a standard text box stops key events from bubbling
  explorer.addEventListener("keydown", passShortcut, { capture: true });
  const dropRepeat = (event) => {
    if (event.detail > 1 && event.target.closest(".jupyter-button:not(:has(.fa-undo))")) event.stopPropagation();
  };
  explorer.addEventListener("click", dropRepeat, { capture: true });
  followFocus(explorer);
  new MutationObserver(() => {
    const isLost = last && (last.disabled || !last.isConnected);
    if (isLost && [last, document.body].includes(document.activeElement)) focusSelectedPod(explorer);
  }).observe(explorer, { subtree: true, childList: true, attributeFilter: ["disabled"] });
}

function watchWidth(el, model) {
  let [reported, timer] = [0, null];
  const observer = new ResizeObserver(() => {
    setUpExplorer(el.closest(".kp-explorer"), model);
    clearTimeout(timer);
    timer = setTimeout(() => {
      const width = Math.floor(el.getBoundingClientRect().width);
      if (width && width !== reported) model.send({ act: `width ${(reported = width)}` });
    }, DEBOUNCE_MS);
  });
  observer.observe(el);
  return observer;
}

function render({ model, el }) {
  const draw = () => redraw(el, model.get("markup"));

  const unanswered = new Set(); // submissions that the kernel has yet to answer

  function act(event) {
    const action = event.target.closest("[data-act]")?.dataset.act;
    const isRepeat = event.detail > 1 && !REPEATABLE.test(action); // the second click of a double click
    if (isRepeat && event.target.closest("button")) event.preventDefault();
    if (action && !isRepeat) model.send({ act: action });
  }

  function submit(event) {
    event.preventDefault();
    const [form, values] = [event.target.dataset.form, Object.fromEntries(new FormData(event.target))];
    const submission = JSON.stringify([form, values]);
    if (unanswered.has(submission)) return;
    unanswered.add(submission);
    el.dataset.submitter = nameOf(event.target.querySelector(":focus") ?? event.target[0]);
    model.send({ form, values });
  }

  function empty({ form, values, taken }) {
    unanswered.delete(JSON.stringify([form, values]));
    for (const input of taken ? all(el, "input") : []) {
      if (input.form?.dataset.form === form && input.value === values[input.name]) input.value = "";
    }
  }

  function press(event) {
    if (event.shiftKey || event.ctrlKey) return;
    if (event.key === "Enter" && event.target.form) {
      if (!event.repeat) event.target.form.requestSubmit(); // JupyterLab cancels the browser's own way to submit
    } else if (!event.target.closest("svg")) {
      return;
    } else if (event.key === "Enter" || event.key === " ") {
      act(event);
    } else if (event.key in STEPS) {
      const targets = all(el, FOCUSABLE);
      targets[targets.indexOf(event.target) + STEPS[event.key]]?.focus();
    } else {
      return;
    }
    event.preventDefault();
    event.stopPropagation();
  }

  el.classList.add(model.get("is_picture") ? "kp-canvas" : "kp-sheet");
  el.addEventListener("click", act);
  el.addEventListener("submit", submit);
  el.addEventListener("keydown", press);
  el.addEventListener("keydown", passShortcut, { capture: true });
  el.addEventListener("focusin", keepKeys);
  model.on("change:markup", draw);
  model.on("msg:custom", empty);
  draw();
  const observer = model.get("is_picture") ? watchWidth(el, model) : null;
  return () => {
    observer?.disconnect();
    model.off("change:markup", draw);
    model.off("msg:custom", empty);
  };
}

export default { render };
