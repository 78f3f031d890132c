const CONTROLS = ":is(.kp-decide, .kp-body) [data-act]:not(.kp-target)";

// Asks the kernel for each turn of the work that can wait. So that work never runs with no page to show it.
function render({ model, el }) {
  const bar = Object.assign(document.createElement("progress"), { max: 1, ariaLabel: "Reviewing the cluster" });
  el.classList.add("kp-reviewing");
  el.append(bar);
  let timer = null;

  function update() {
    const turn = model.get("turn");
    bar.value = model.get("share") ?? 0;
    bar.hidden = model.get("share") === null;
    if (turn) model.send({ turn });
  }

  // A click far down the map changes a picture that starts above it, so bring what it selected into sight.
  // The message may come before the new picture, so it waits for that.
  function reveal({ act }, triesLeft = 100) {
    clearTimeout(timer);
    timer = setTimeout(() => {
      const controls = [...(el.closest(".kp-explorer")?.querySelectorAll(CONTROLS) ?? [])];
      const target = controls.find((control) => control.checkVisibility() && (!act || control.dataset.act === act));
      if (!target && triesLeft) return reveal({ act }, triesLeft - 1);
      target?.focus({ preventScroll: true });
      target?.scrollIntoView({ block: "nearest" });
    }, 50);
  }

  const received = (message) => reveal(message);
  model.on("change:turn", update);
  model.on("msg:custom", received);
  update();
  return () => {
    model.off("change:turn", update);
    model.off("msg:custom", received);
  };
}

export default { render };
