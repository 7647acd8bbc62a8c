const toggles = [...document.querySelectorAll(".outline")], fill = document.getElementById("fill");

function show(figure, bare) {
  const [picture, classes] = figure.querySelectorAll("img");
  const canvas = figure.querySelector("canvas"), pen = canvas.getContext("2d", { willReadFrequently: true });
  const width = (canvas.width = Math.round(figure.querySelector(".screen").clientWidth * devicePixelRatio));
  const height = (canvas.height = Math.max(1, Math.round(width / figure.dataset.aspect)));
  const rows = picture.naturalHeight / figure.dataset.slices, top = rows * figure.querySelector("input").value;
  const paint = (strip, smooth) => {
    pen.imageSmoothingEnabled = smooth;
    pen.drawImage(strip, 0, top, strip.naturalWidth, rows, 0, 0, width, height);
    return pen.getImageData(0, 0, width, height);
  };
  const number = paint(classes, false).data, pixels = paint(picture, true);
  if (bare) return;
  const colours = [null, ...toggles.map((box) => box.checked && box.dataset.colour.split(",").map(Number))];
  const steps = [-4, 4, -4 * width, 4 * width];
  for (let at = 0; at < number.length; at += 4) {
    const colour = colours[number[at]];
    if (!colour) continue;
    if (fill.checked) pixels.data.set(colour.map((part, index) => 0.45 * part + 0.55 * pixels.data[at + index]), at);
    else if (steps.some((step) => number[at + step] !== number[at])) pixels.data.set(colour, at);
  }
  pen.putImageData(pixels, 0, 0);
}

addEventListener("load", () => {
  for (const figure of document.querySelectorAll(".plane")) {
    const slider = figure.querySelector("input"), canvas = figure.querySelector("canvas"), redraw = () => show(figure);
    for (const control of [slider, fill, ...toggles]) control.addEventListener("input", redraw);
    addEventListener("resize", redraw);
    canvas.onpointerdown = () => show(figure, true);
    canvas.onpointerup = canvas.onpointerleave = redraw;
    canvas.onwheel = (event) => {
      if (slider.hidden) return;
      event.preventDefault();
      slider.valueAsNumber += Math.sign(event.deltaY);
      redraw();
    };
    redraw();
  }
});
