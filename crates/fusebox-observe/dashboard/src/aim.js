// Tells when someone may be about to click in an area, so that nothing in it should move.

const LINGER_MS = 4000;

/**
 * A pointer that is parked anywhere but on the buttons does not count, or it would hide an outage for good.
 * @param {HTMLElement} area
 * @returns {() => boolean}
 */
export function watchAim(area) {
  let activeUntil = 0;
  for (const type of ['pointermove', 'pointerdown', 'wheel']) {
    area.addEventListener(type, () => (activeUntil = performance.now() + LINGER_MS), { passive: true });
  }

  // A finger leaves `:hover` behind on what it last touched.
  let hovers = false;
  area.addEventListener('pointerover', ({ pointerType }) => (hovers = pointerType !== 'touch'));
  area.addEventListener('pointerleave', () => {
    if (hovers) activeUntil = 0;
    hovers = false;
  });

  return () => performance.now() < activeUntil || (hovers && area.querySelector('.buttons:hover') !== null);
}
