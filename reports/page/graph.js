
const NODE = { width: 210, height: 66 };

function svgElement(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

// Nodes stand in two rows, clockwise: a cycle is then a ring, and no edge needs to cross a node.
function placeNodes(count) {
  const columns = count <= 2 ? count : Math.ceil(count / 2);
  const pitch = NODE.width + (columns <= 2 ? 110 : 44);
  const margin = columns > 2 ? 46 : 12;
  const centres = Array.from({ length: count }, (_, i) => {
    const lower = i >= columns;
    const column = lower ? 2 * columns - 1 - i : i;
    return { x: 6 + NODE.width / 2 + column * pitch, y: margin + NODE.height / 2 + (lower ? 150 : 0), lower, column };
  });
  const height = centres.at(-1).y + NODE.height / 2 + margin;
  return { centres, width: (columns - 1) * pitch + NODE.width + 12, height };
}

// A quadratic curve as its start, control point and end.
function edgePoints(from, to) {
  const side = Math.sign(to.x - from.x);
  const outward = from.lower ? 1 : -1;
  const top = (node) => node.y + (outward * NODE.height) / 2;
  const inner = (node) => node.y + ((node.lower ? -1 : 1) * NODE.height) / 2;
  let start, end, bend = 0;
  if (from.lower !== to.lower) {
    const shift = side * 40 + outward * 14;
    [start, end] = [[from.x + shift, inner(from)], [to.x - side * 40 + outward * 14, inner(to)]];
  } else if (Math.abs(to.column - from.column) === 1) {
    const y = from.y - side * 10;
    [start, end] = [[from.x + (side * NODE.width) / 2, y], [to.x - (side * NODE.width) / 2, y]];
  } else {
    [start, end] = [[from.x + (side || -1) * 30, top(from)], [to.x - (side || -1) * 30, top(to)]];
    bend = outward * (side ? 70 : 22);
  }
  return [start, [(start[0] + end[0]) / 2, (start[1] + end[1]) / 2 + bend], end];
}

function drawEdge(from, to, hot) {
  const [start, control, end] = edgePoints(from, to);
  const degrees = (Math.atan2(end[1] - control[1], end[0] - control[0]) * 180) / Math.PI;
  const edge = svgElement("g", { class: hot ? "edge hot" : "edge" });
  edge.append(
    svgElement("path", { d: `M${start} Q${control} ${end}` }),
    svgElement("polygon", { points: "0,0 -11,-5 -11,5", transform: `translate(${end}) rotate(${degrees})` }),
  );
  return edge;
}

function showGraph(figure) {
  const nodes = dataOf(figure);
  const { centres, width, height } = placeNodes(nodes.length);
  const details = new Details(figure);
  const edges = svgElement("svg", { width, height, "aria-hidden": "true" });
  const boxes = nodes.map((node, i) => {
    for (const other of node.waitsFor) edges.append(drawEdge(centres[i], centres[other], node.hot));
    const box = button(element("b", "", node.name), () => select(i));
    box.append(element("span", "", node.doing), element("small", "", node.place));
    box.className = node.hot ? "node hot" : "node";
    box.style.cssText = `left:${centres[i].x - NODE.width / 2}px; top:${centres[i].y - NODE.height / 2}px;
                         width:${NODE.width}px; height:${NODE.height}px`;
    return box;
  });
  function select(chosen) {
    const node = nodes[chosen];
    const needs = node.waitsFor.map((other) => nodes[other].name).join(", ");
    boxes.forEach((box, i) => box.setAttribute("aria-pressed", i === chosen));
    details.show(node.name, node.doing + (needs ? `. Waits for: ${needs}.` : ""), node.stack);
  }
  const drawing = element("div", "drawing", edges, ...boxes);
  drawing.style.width = `${width}px`;
  const frame = element("div", "wide", drawing);
  figure.append(element("div", "split", frame, details.node));
  drawing.style.zoom = clamp((frame.clientWidth - 2) / width, 0.7, 1);
  select(0);
}
