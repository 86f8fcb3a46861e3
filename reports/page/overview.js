
// The whole timeline at a glance: a lane for each actor, and the steps from left to right.
class Overview {
  constructor(jump) {
    this.canvas = element("canvas", "overview");
    this.canvas.setAttribute("aria-hidden", "true");
    this.cursor = element("div", "cursor");
    this.node = element("div", "strip", this.canvas, this.cursor);
    this.canvas.addEventListener("click", (event) => jump(Math.floor((event.offsetX - this.left) / this.pitch)));
  }

  draw(lanes, rows, ranked) {
    const width = this.node.clientWidth;
    const laneHeight = Math.min(18, 260 / lanes.length);
    const labelled = laneHeight >= 10;
    const height = lanes.length * laneHeight + 8;
    this.left = labelled ? Math.min(ranked ? 210 : 160, width / 3) : 0;
    this.pitch = (width - this.left - 8) / rows.length;
    this.canvas.width = width * devicePixelRatio;
    this.canvas.height = height * devicePixelRatio;
    this.canvas.style.height = `${height}px`;

    const pen = this.canvas.getContext("2d");
    const style = getComputedStyle(this.node);
    const colour = (name) => style.getPropertyValue(`--${name}`);
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${style.fontFamily}`;
    pen.textBaseline = "middle";
    lanes.forEach((lane, i) => {
      const top = 4 + i * laneHeight;
      const opensRank = ranked && lanes[i - 1]?.rank !== lane.rank;
      if (!labelled) return;
      pen.fillStyle = colour("line");
      pen.fillRect(this.left, top + laneHeight / 2, width - this.left - 8, 1);
      if (opensRank && i > 0) pen.fillRect(0, top, width, 1);
      pen.fillStyle = colour("faint");
      if (opensRank) pen.fillText(`rank ${lane.rank}`, 8, top + laneHeight / 2, 48);
      const indent = ranked ? 60 : 8;
      pen.fillText(lane.name, indent, top + laneHeight / 2, this.left - indent - 6);
    });

    // Many steps can share a pixel, which is painted once.
    const painted = lanes.map(() => -1);
    const colours = Array.from({ length: HUES }, (_, i) => colour(`hue${i}`));
    const paint = (row, i, least, inset) => {
      const size = Math.max(least, this.pitch > 5 ? this.pitch - 1.5 : this.pitch);
      const top = 4 + row.actor.lane * laneHeight + laneHeight * inset;
      pen.fillRect(this.left + i * this.pitch, top, size, Math.max(1, laneHeight * (1 - 2 * inset)));
    };
    rows.forEach((row, i) => {
      const pixel = Math.floor(i * this.pitch);
      if (painted[row.actor.lane] === pixel) return;
      painted[row.actor.lane] = pixel;
      pen.fillStyle = colours[row.actor.hue];
      paint(row, i, 1, 0.25);
    });
    pen.fillStyle = colour("bad");
    rows.forEach((row, i) => row.mark && paint(row, i, 3, 0.06));
  }

  point(position) {
    this.cursor.style.cssText = `left:${this.left + position * this.pitch - 1}px; width:${Math.max(this.pitch, 3)}px`;
  }
}
