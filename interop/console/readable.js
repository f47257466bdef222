// Whether everything on a page can be read and reached, at any width.
import assert from "node:assert/strict";
import { desktop, page, shoot } from "./session.js";

const phone = 390, widths = [phone, 768, 1024, desktop.width];

// flaws runs in the page. It lists text that is drawn small, and whatever sticks out of the screen or of its box.
function flaws() {
  const smallest = 10, found = [];
  for (const element of document.querySelectorAll("#app *")) {
    if (!element.checkVisibility() || element.getClientRects().length === 0) continue;
    const box = element.getBoundingClientRect(), what = `<${element.localName}> ${element.textContent.slice(0, 40)}`;
    const hasText = [...element.childNodes].some((child) => child.data?.trim());
    const size = parseFloat(getComputedStyle(element).fontSize) * (element.getScreenCTM?.().a ?? 1);
    if (hasText && size < smallest) found.push(`${what} is ${size.toFixed(1)} px high`);
    if (box.left < 0 || box.right > innerWidth) found.push(`${what} is off the screen`);
    if (element.matches(".scroll") && element.scrollWidth > element.clientWidth) found.push(`${what} must be scrolled sideways`);
  }
  return found;
}

// assertReadable looks at the page at several widths, and leaves pictures of the narrowest and the widest.
export async function assertReadable(name) {
  for (const width of widths) {
    await page.setViewportSize({ ...desktop, width });
    if (width === phone || width === desktop.width) await shoot(`${name}-${width}`, { fullPage: true });
    assert.deepEqual(await page.evaluate(flaws), [], `${name} at ${width} px`);
  }
}
