// Classifies the photo that is dropped on index.html with the model that is dropped there.
import { load } from "./ferrule.mjs";

// The ways in which models are trained to see a pixel: (value - mean) / deviation, by channel.
const RANGES = [
  { name: "0 to 1", mean: [0, 0, 0], deviation: [255, 255, 255] },
  { name: "−1 to 1", mean: [127.5, 127.5, 127.5], deviation: [127.5, 127.5, 127.5] },
  { name: "ImageNet's", mean: [123.675, 116.28, 103.53], deviation: [58.395, 57.12, 57.375] },
  { name: "0 to 255", mean: [0, 0, 0], deviation: [1, 1, 1] },
];
const ARRAYS = { float32: Float32Array, int8: Int8Array, uint8: Uint8Array };
const USUAL_SIDE = 224;

const element = (id) => document.getElementById(id);
const dropped = { program: null, name: "", photo: null, labels: [] };

function layoutOf({ inputs }) {
  const { shape, shapeSignature, dtype } = inputs[0] ?? {};
  const channelAxis = [3, 1].find((axis) => shapeSignature?.[axis] === 3) ??
                      [3, 1].find((axis) => shapeSignature?.[axis] === 1);
  if (inputs.length !== 1 || shape.length !== 4 || !channelAxis || !(dtype in ARRAYS)) {
    throw new Error("This page runs only models whose one input is a picture.");
  }
  const sized = shape.map((size, axis) => axis > 0 && shapeSignature[axis] < 0 ? USUAL_SIDE : size);
  const [height, width] = channelAxis === 3 ? sized.slice(1) : sized.slice(2);
  return { shape: sized, height, width, channels: sized[channelAxis], isPlanar: channelAxis === 1 };
}

function pixelsOf(photo, { width, height }) {
  const canvas = Object.assign(element("photo"), { width, height, hidden: false });
  const context = canvas.getContext("2d", { willReadFrequently: true });
  context.fillStyle = "white";  // It shows where the photo is transparent.
  context.fillRect(0, 0, width, height);
  context.imageSmoothingQuality = "high";
  context.drawImage(photo, 0, 0, width, height);
  return context.getImageData(0, 0, width, height).data;
}

/** An 8-bit input spans the pixels' range. A float input could take any of the usual ones. */
function rangesOf({ dtype, quantization }) {
  if (dtype === "float32") return RANGES;
  const [scale, zero] = [quantization?.scales[0] ?? 1, quantization?.zeroPoints[0] ?? 0];
  const low = scale * ((dtype === "int8" ? -128 : 0) - zero);
  const miss = ({ mean, deviation }) =>
      Math.abs(-mean[0] / deviation[0] - low) + Math.abs(255 / deviation[0] - 255 * scale);
  return [RANGES.reduce((best, range) => miss(range) < miss(best) ? range : best)];
}

function toInput(pixels, layout, { dtype, quantization }, { mean, deviation }) {
  const { channels, isPlanar, shape } = layout;
  const count = pixels.length / 4;
  const data = new ARRAYS[dtype](count * channels);
  const lowest = dtype === "int8" ? -128 : 0;
  const [scale, zero] = [quantization?.scales[0] ?? 1, quantization?.zeroPoints[0] ?? lowest];
  for (let i = 0; i < count; ++i) {
    const [red, green, blue] = pixels.subarray(4 * i);
    const values = channels === 1 ? [0.299 * red + 0.587 * green + 0.114 * blue] : [red, green, blue];
    for (const [c, value] of values.entries()) {
      const real = (value - mean[c]) / deviation[c];
      const code = Math.min(Math.max(Math.round(real / scale) + zero, lowest), lowest + 255);
      data[isPlanar ? c * count + i : i * channels + c] = dtype === "float32" ? real : code;
    }
  }
  return { data, shape };
}

function tableOf({ data, shape, quantization }, range, notes) {
  if (shape.filter((size) => size > 1).length > 1) {
    throw new Error(`This page shows only classes, and the model gives ${shape.join(" × ")} values.`);
  }
  const [scale, zero] = [quantization?.scales[0] ?? 1, quantization?.zeroPoints[0] ?? 0];
  const scores = Array.from(data, (value, i) => [scale * (Number(value) - zero), i]);
  // Labels that are one too few or too many would name every class wrongly.
  const labels = dropped.labels.length === scores.length ? dropped.labels : [];
  if (labels !== dropped.labels && dropped.labels.length > 0) {
    notes.add(`There are ${dropped.labels.length} labels for ${scores.length} classes.`);
  }
  const table = document.createElement("table");
  table.createCaption().textContent = `Pixel range: ${range.name}`;
  for (const [score, i] of scores.sort((a, b) => b[0] - a[0]).slice(0, 3)) {
    const row = table.insertRow();
    row.insertCell().textContent = labels[i] ?? `Class ${i}`;
    row.insertCell().textContent = score.toFixed(3);
  }
  return table;
}

/** The median of the runs in about half a second. */
function milliseconds(run) {
  const times = [];
  for (const end = performance.now() + 500; times.length === 0 || performance.now() < end;) {
    const start = performance.now();
    run();
    times.push(performance.now() - start);
  }
  return times.sort((a, b) => a - b)[times.length >> 1];
}

function classify({ program, name, photo }) {
  if (!program) return "Waiting for a model.";
  const layout = layoutOf(program);
  if (!photo) return "Waiting for a photo.";
  const pixels = pixelsOf(photo, layout);
  const ranges = rangesOf(program.inputs[0]);
  const notes = new Set([`The scores are the raw outputs of ${name}.`]);
  if (ranges.length > 1) notes.add("Read those under the range that it was trained with.");
  const inputs = ranges.map((range) => toInput(pixels, layout, program.inputs[0], range));
  element("answers").append(
      ...inputs.map((input, i) => tableOf(program.run([input])[0], ranges[i], notes)));
  element("note").textContent = [...notes].join(" ");
  return `One run takes ${milliseconds(() => program.run([inputs[0]])).toFixed(1)} ms.`;
}

async function take(files) {
  const model = {};
  for (const file of files) {
    if (file.type.startsWith("image/")) {
      dropped.photo = await createImageBitmap(file);
    } else if (/\.txt$/i.test(file.name)) {
      dropped.labels = (await file.text()).trimEnd().split(/\r\n?|\n/);
    } else {
      model[file.name] = await file.arrayBuffer();
    }
  }
  if (Object.keys(model).length === 0) return;
  const program = await load(model);  // A file that is no model leaves the last one in place.
  dropped.program?.close();
  Object.assign(dropped, { program, name: Object.keys(model).join(" and ") });
}

async function update(files) {
  element("status").textContent = "Working…";
  for (const id of ["note", "answers"]) element(id).replaceChildren();
  try {
    await take([...files]);
    element("status").textContent = classify(dropped);
  } catch (error) {
    element("status").textContent = error.message;
  }
}

element("files").addEventListener("change", (event) => update(event.target.files));
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  event.preventDefault();
  update(event.dataTransfer.files);
});
