// Asks the kernel for each turn of the work that can wait. So that work never runs with no page to show it.
function render({ model, el }) {
  const bar = Object.assign(document.createElement("progress"), { max: 1, ariaLabel: "Reviewing the cluster" });
  el.classList.add("kp-reviewing");
  el.append(bar);

  function update() {
    const turn = model.get("turn");
    bar.value = model.get("share") ?? 0;
    bar.hidden = model.get("share") === null;
    if (turn) model.send({ turn });
  }

  // A click far down the map changes a picture that starts above it, so bring what it selected into sight.
  function reveal({ act }) {
    setTimeout(() => {
      const controls = [...(el.closest(".kp-explorer")?.querySelectorAll(":is(.kp-decide, .kp-body) [data-act]") ?? [])];
      const target = controls.find((control) => control.dataset.act === act) ?? controls[0];
      target?.focus({ preventScroll: true });
      target?.scrollIntoView({ block: "nearest" });
    }, 50);
  }

  model.on("change:turn", update);
  model.on("msg:custom", reveal);
  update();
  return () => {
    model.off("change:turn", update);
    model.off("msg:custom", reveal);
  };
}

export default { render };
