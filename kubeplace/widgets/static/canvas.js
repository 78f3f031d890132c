// Python draws the picture. This swaps it in, and sends back what the user activates.
const STEPS = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 };

function render({ model, el }) {
  const targets = () => [...el.querySelectorAll("[data-act][tabindex]")];
  const act = (event) => {
    const target = event.target.closest("[data-act]");
    if (target) model.send({ act: target.dataset.act });
  };

  function draw() {
    const before = targets().indexOf(document.activeElement);
    const focused = before < 0 ? null : document.activeElement.dataset.act;
    el.innerHTML = model.get("svg");
    if (focused === null) return;
    const now = targets();
    const same = now.find((target) => target.dataset.act === focused);
    (same ?? now[Math.min(before, now.length - 1)])?.focus({ preventScroll: true });
  }

  function press(event) {
    if (event.key === "Enter" || event.key === " ") {
      if (event.shiftKey || event.ctrlKey) return; // these run the cell
      act(event);
    } else if (event.key in STEPS) {
      const all = targets();
      all[all.indexOf(event.target) + STEPS[event.key]]?.focus();
    } else {
      return;
    }
    event.preventDefault();
    event.stopPropagation();
  }

  el.classList.add("kp-canvas");
  el.addEventListener("click", act);
  el.addEventListener("keydown", press);
  model.on("change:svg", draw);
  draw();
  return () => model.off("change:svg", draw);
}

export default { render };
