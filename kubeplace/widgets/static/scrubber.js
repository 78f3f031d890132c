// Python draws the picture. This lays a slider along its time axis, and a cursor across it.
const HANDLE = 16; // pixels, as in the style sheet
const SNAP = 4;
const UNITS = [["d", 86400], ["h", 3600], ["m", 60]];

function formatDuration(seconds) {
  let text = "";
  for (const [unit, size] of UNITS) {
    if (seconds >= size) text += Math.floor(seconds / size) + unit;
    seconds %= size;
  }
  return seconds || !text ? `${text}${Number(seconds.toFixed(3))}s` : text;
}

// The knots are pairs of a time and a pixel. `from` is the index in a pair of what `value` is.
function interpolate(knots, value, from) {
  const after = knots.findIndex((knot) => knot[from] > value);
  if (after < 1) return knots.at(after)[1 - from];
  const [a, b] = [knots[after - 1], knots[after]];
  return a[1 - from] + ((b[1 - from] - a[1 - from]) * (value - a[from])) / (b[from] - a[from]);
}

function render({ model, el }) {
  el.classList.add("kp-scrubber", "tex2jax_ignore", "mathjax_ignore");
  el.innerHTML = `
    <div class="kp-picture"></div>
    <div class="kp-cursor"></div>
    <div class="kp-controls">
      <button aria-label="Previous event" title="Previous event">◂</button>
      <button aria-label="Next event" title="Next event">▸</button>
      <output></output>
      <input type="range" min="0" step="any" aria-label="Time">
    </div>`;
  const [picture, cursor, readout, slider] = [".kp-picture", ".kp-cursor", "output", "input"].map((s) => el.querySelector(s));
  const pixelOf = (time) => interpolate(model.get("picture").knots, time, 0);
  let isDragging = false;

  function moveCursor() {
    const time = model.get("time");
    cursor.style.left = `${model.get("picture").left + pixelOf(time)}px`;
    readout.textContent = formatDuration(time);
    slider.setAttribute("aria-valuetext", formatDuration(time));
    if (!isDragging) slider.value = pixelOf(time);
  }

  function draw() {
    const { html, width, left, top, bottom, knots } = model.get("picture");
    const length = knots.at(-1)[1];
    picture.innerHTML = html;
    picture.style.width = `${width}px`;
    Object.assign(cursor.style, { top: `${top}px`, height: `${bottom - top}px` });
    Object.assign(slider.style, { left: `${left - HANDLE / 2}px`, width: `${length + HANDLE}px` });
    slider.max = length;
    moveCursor();
  }

  function move() {
    const { knots } = model.get("picture");
    const pixel = Number(slider.value);
    const away = (time) => Math.abs(pixelOf(time) - pixel);
    const [near] = model.get("stops").filter((time) => away(time) <= SNAP).sort((a, b) => away(a) - away(b));
    const end = knots.at(-1)[0];
    isDragging = true;
    model.set("time", pixel >= slider.max ? end : (near ?? Math.min(Math.round(interpolate(knots, pixel, 1)), end)));
    model.save_changes();
    isDragging = false;
  }

  let reported = 0;
  const resized = new ResizeObserver(() => {
    if (el.clientWidth && Math.abs(el.clientWidth - reported) > 8) model.send({ width: (reported = el.clientWidth) - 8 });
  });

  el.querySelectorAll("button").forEach((button, i) => button.addEventListener("click", () => model.send({ forward: i > 0 })));
  // JupyterLab's one-key shortcuts fire on any focused element that lacks this.
  el.querySelectorAll("button, input").forEach((control) => (control.dataset.lmSuppressShortcuts = "true"));
  slider.addEventListener("input", move);
  model.on("change:picture", draw);
  model.on("change:time", moveCursor);
  resized.observe(el);
  draw();
  return () => {
    resized.disconnect();
    model.off("change:picture", draw);
    model.off("change:time", moveCursor);
  };
}

export default { render };
