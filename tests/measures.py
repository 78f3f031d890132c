"""What a reader sees of a page."""

# The size of each visible piece of text on screen, which for an SVG includes its scaling.
_TEXT_SIZES = """root => {
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT), sizes = [];
  while (walker.nextNode()) {
    const holder = walker.currentNode.parentElement, words = walker.currentNode.data.trim();
    if (words && holder.checkVisibility() && !holder.closest("title, style")) {
      sizes.push([parseFloat(getComputedStyle(holder).fontSize) * (holder.getScreenCTM?.().a ?? 1), words]);
    }
  }
  return sizes;
}"""
_SPILLING = """root => [...root.querySelectorAll("svg text")].filter(text => {
  const frame = text.parentNode.querySelector(":scope > rect.kp-card") ?? text.ownerSVGElement;
  const [inner, outer] = [text.getBoundingClientRect(), frame.getBoundingClientRect()];
  return inner.width && (inner.left < outer.left - 1 || inner.right > outer.right + 1);
}).map(text => text.textContent)"""

_OVERPRINTED = """root => {
  const texts = [...root.querySelectorAll("svg text")].map(text => [text.textContent, text.getBoundingClientRect()]);
  const meet = (a, b) => Math.abs(a.bottom - b.bottom) < 4 && a.left < b.right + 2 && b.left < a.right + 2;
  return texts.filter(([, a]) => a.width && texts.some(([, b]) => a !== b && meet(a, b))).map(([words]) => words);
}"""

_CORNER = """async bytes => {
  const context = new OffscreenCanvas(9, 9).getContext("2d");
  context.drawImage(await createImageBitmap(new Blob([new Uint8Array(bytes)])), 0, 0);
  return context.getImageData(2, 2, 1, 1).data[1];
}"""


def brightness(locator):
    """Of the top left corner as it is on screen, from 0 to 255."""
    return locator.page.evaluate(_CORNER, list(locator.screenshot()))


def smallest_text(locator):
    """The size in pixels, and the words."""
    size, words = min(locator.evaluate(_TEXT_SIZES))
    return round(size, 1), words


def spilling_text(locator):
    """The text that sticks out of its card or its picture."""
    return locator.evaluate(_SPILLING)


def overprinted_text(locator):
    """The text that touches its neighbour on the same line."""
    return locator.evaluate(_OVERPRINTED)


def scrolls_sideways(locator):
    return locator.evaluate("element => element.scrollWidth > element.clientWidth + 1")
