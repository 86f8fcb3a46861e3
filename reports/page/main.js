
document.querySelectorAll(".graph").forEach(showGraph);
const timelines = Array.from(document.querySelectorAll(".timeline"), (figure) => new Timeline(figure));
const redraw = () => timelines.forEach((timeline) => timeline.layOut());

// The theme follows the system's, and the button turns it over.
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
function setTheme(dark) {
  document.documentElement.classList.toggle("dark", dark);
  redraw();
}
setTheme(systemIsDark.matches);
systemIsDark.addEventListener("change", () => setTheme(systemIsDark.matches));
document.getElementById("theme").addEventListener("click", () => {
  setTheme(!document.documentElement.classList.contains("dark"));
});
addEventListener("resize", redraw);
