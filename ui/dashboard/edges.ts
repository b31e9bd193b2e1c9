/** Draws a curve from each step of a cluster's graph to those that come straight after it. CSS has placed the steps. */
export function drawEdges() {
  const svg = document.getElementById('edges');
  if (!svg) {
    return;
  }
  const origin = svg.getBoundingClientRect();
  const steps = [...document.querySelectorAll<HTMLElement>('[data-step]')];
  const boxes = new Map(steps.map((step) => [step.dataset.step, step.getBoundingClientRect()]));
  const curves = steps.flatMap((step) => (step.dataset.after ?? '').split(' ').map((earlier) => {
    const [from, to] = [boxes.get(earlier), boxes.get(step.dataset.step)];
    if (!from || !to) {
      return '';
    }
    const [x1, x2] = [from, to].map((box) => box.left + box.width / 2 - origin.left);
    const [y1, y2] = [from.bottom - origin.top, to.top - origin.top];

    return `M${ x1 } ${ y1 }C${ x1 } ${ (y1 + y2) / 2 } ${ x2 } ${ (y1 + y2) / 2 } ${ x2 } ${ y2 }`;
  }));
  const path = document.createElementNS('http://www.w3.org/2000/svg', 'path');
  path.setAttribute('d', curves.join(''));
  svg.replaceChildren(path);
}
