
const HUES = 6;
const ROW_HEIGHT = 44;
const GUTTER = 70;

function duration(nanoseconds) {
  const [size, unit] = [[1e9, "s"], [1e6, "ms"], [1e3, "us"]].find(([least]) => nanoseconds >= least) ?? [1, "ns"];
  return `${Number((nanoseconds / size).toPrecision(4))}${unit}`;
}

// page_data.cpp writes this form.
function readSteps(data) {
  const actors = new Map(data.actors.map((actor, i) => [actor.id, Object.assign(actor, { hue: i % HUES })]));
  const steps = [];
  for (let at = 0; at < data.steps.length; at += 6) {
    const [index, actor, text, stack, preempts, time] = data.steps.slice(at, at + 6);
    steps.push({ index, actor: actors.get(actor), text: data.texts[text], stack, preempts, time, mark: "" });
  }
  for (const [at, remark] of data.excerpt) steps[at].mark = remark;
  return steps;
}

// The steps from top to bottom, a lane for each actor. Only the rows in view exist.
class Timeline {
  constructor(figure) {
    const data = dataOf(figure);
    this.actors = data.actors.sort((a, b) => a.rank - b.rank || a.stream - b.stream || a.id - b.id);
    this.ranked = this.actors[0].rank !== this.actors.at(-1).rank;
    this.places = data.places;
    this.all = readSteps(data);
    this.excerpt = data.excerpt.map(([at]) => this.all[at]);
    this.details = new Details(figure);
    this.overview = new Overview((position) => this.select(position));
    this.heads = element("div", "heads");
    this.sheet = element("div", "sheet");
    this.list = element("div", "list", this.sheet);
    this.list.tabIndex = 0;
    this.list.setAttribute("role", "group");
    this.list.setAttribute("aria-label", "Steps. The arrow keys select one.");
    this.list.addEventListener("scroll", () => this.drawRows());
    this.list.addEventListener("keydown", (event) => this.onKey(event));
    this.list.addEventListener("click", (event) => {
      const row = event.target.closest(".row");
      if (row) this.select(Number(row.dataset.position));
    });
    const lanes = element("div", "lanes", this.heads, this.list);
    figure.append(this.toolbar(), this.overview.node, element("div", "split", lanes, this.details.node));

    const marked = this.excerpt.filter((step) => step.mark);
    this.current = marked.find((step) => step.mark.startsWith("critical")) ?? marked[0] ?? this.excerpt.at(-1);
    this.show(this.excerpt);
  }

  toolbar() {
    this.modes = [
      button(`The ${this.excerpt.length} steps that matter`, () => this.show(this.excerpt)),
      button(`All ${this.all.length.toLocaleString("en")}`, () => this.show(this.all)),
    ];
    const keys = [["\u2191\u2193", "step"], ["n p", "marked step"], ["a", "all steps"]];
    const help = keys.flatMap(([key, meaning]) => [element("kbd", "", key), meaning]);
    const next = button("Next marked step", () => this.selectMarked(1));
    return element("div", "toolbar", ...this.modes, next, element("span", "keys", ...help));
  }

  show(rows) {
    this.rows = rows;
    this.modes.forEach((mode, i) => mode.setAttribute("aria-pressed", (rows === this.all) === (i === 1)));
    const present = new Set(rows.map((row) => row.actor));
    this.lanes = this.actors.filter((actor) => present.has(actor));
    this.lanes.forEach((actor, lane) => (actor.lane = lane));
    this.sheet.style.height = `${rows.length * ROW_HEIGHT}px`;
    const position = rows.findIndex((row) => row.index >= this.current.index);
    this.position = position < 0 ? rows.length - 1 : position;
    this.layOut();
    this.list.scrollTop = (this.position + 0.5) * ROW_HEIGHT - this.list.clientHeight / 2;
    this.select(this.position);
  }

  layOut() {
    const room = Math.max(this.list.clientWidth - GUTTER - 330, this.list.clientWidth / 4);
    this.pitch = Math.min(170, room / Math.max(1, this.lanes.length - 1));
    this.named = this.pitch >= 56;
    this.heads.replaceChildren(...(this.named ? this.lanes.map((actor) => this.head(actor)) : []));
    this.heads.hidden = !this.named;
    this.sheet.style.setProperty("--pitch", `${this.pitch}px`);
    this.sheet.style.setProperty("--lanes", `${this.pitch >= 6 ? (this.lanes.length - 1) * this.pitch + 1 : 0}px`);
    this.sheet.style.setProperty("--gutter", `${GUTTER}px`);
    this.overview.draw(this.lanes, this.rows, this.ranked);
    this.overview.point(this.position);
    this.drawRows();
  }

  head(actor) {
    const opensRank = this.ranked && this.lanes[actor.lane - 1]?.rank !== actor.rank;
    const head = element("div", `head hue${actor.hue}`, element("small", "", opensRank ? `rank ${actor.rank}` : ""), actor.name);
    head.title = actor.name;
    head.style.width = actor === this.lanes.at(-1) ? "auto" : `${this.pitch}px`;
    if (actor.lane === 0) head.style.marginLeft = `${GUTTER - 5}px`;
    return head;
  }

  nameOf(actor) {
    return this.ranked && !actor.name.includes("rank ") ? `${actor.name} of rank ${actor.rank}` : actor.name;
  }

  drawRows() {
    const first = Math.max(0, Math.floor(this.list.scrollTop / ROW_HEIGHT) - 4);
    const shown = this.rows.slice(first, first + 30);
    this.sheet.replaceChildren(...shown.map((step, i) => this.row(step, first + i)));
  }

  row(step, position) {
    const x = (actor) => GUTTER + actor.lane * this.pitch;
    const [place, source] = this.places[step.stack] ?? ["", ""];
    const brief = step.text.replace(/\/\S{16,}\/(?=[^\s/]+)/g, "\u2026/"); // The details have the whole path.
    const what = element("div", "what", this.named ? "" : element("b", "", `${this.nameOf(step.actor)} `), brief);
    const mark = step.mark ? element("mark", "", step.mark) : "";
    const body = element("div", "body", what, element("div", "where", mark, place, element("code", "", source)));
    body.style.left = `${x(step.actor)}px`;
    const row = element("div", `row hue${step.actor.hue}`, element("span", "index", String(step.index)), body);
    row.classList.toggle("stream", step.actor.stream);
    row.classList.toggle("selected", position === this.position);
    row.dataset.position = position;
    row.style.cssText = `top:${position * ROW_HEIGHT}px; height:${ROW_HEIGHT}px`;

    const before = this.rows[position - 1]?.actor ?? step.actor;
    if (before !== step.actor) {
      const link = element("div", step.preempts ? "switch preempts" : "switch");
      link.style.cssText = `left:${Math.min(x(before), x(step.actor))}px; width:${Math.abs(x(before) - x(step.actor))}px`;
      row.append(link);
    }
    return row;
  }

  select(position) {
    this.position = clamp(position, 0, this.rows.length - 1);
    const step = (this.current = this.rows[this.position]);
    const top = this.position * ROW_HEIGHT;
    this.list.scrollTop = clamp(this.list.scrollTop, top + ROW_HEIGHT - this.list.clientHeight, top);
    this.drawRows();
    this.overview.point(this.position);
    const when = step.time > 0 ? `, at ${duration(step.time)}` : "";
    const remarks = [step.mark, step.preempts ? "preempts the actor before it" : ""].filter(Boolean).join("; ");
    const title = `Step ${step.index}: ${this.nameOf(step.actor)}${when}`;
    this.details.show(title, step.text + (remarks ? ` (${remarks})` : ""), step.stack);
  }

  selectMarked(direction) {
    const count = this.rows.length;
    for (let distance = 1; distance <= count; ++distance) {
      const position = (this.position + direction * distance + count) % count;
      if (this.rows[position].mark) return this.select(position);
    }
  }

  onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const moves = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1, PageDown: 10, PageUp: -10, End: Infinity, Home: -Infinity };
    if (event.key in moves) this.select(this.position + moves[event.key]);
    else if (event.key === "n" || event.key === "p") this.selectMarked(event.key === "n" ? 1 : -1);
    else if (event.key === "a") this.show(this.rows === this.all ? this.excerpt : this.all);
    else return;
    event.preventDefault();
  }
}
