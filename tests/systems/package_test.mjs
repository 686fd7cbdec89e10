// Tests the JavaScript package. The arguments are its path and the folder that test_web.py fills.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import test from "node:test";

const [module, folder] = process.argv.slice(2);
const { load, FerruleError } = await import(module);
const read = (name) => readFileSync(`${folder}/${name}`);
const files = (...names) => Object.fromEntries(names.map((name) => [name, read(name)]));
const floats = (...values) => Float32Array.from(values);
const error = (code, message) => (thrown) =>
    thrown instanceof FerruleError && thrown.code === code && message.test(thrown.message);

test("a free dimension changes from run to run, and outputs stay", async () => {
  const program = await load(read("affine.tflite"));
  assert.deepEqual(program.inputs, [
    { name: "x", dtype: "float32", shape: [2, 3], shapeSignature: [-1, 3], quantization: null },
  ]);
  const [one] = program.run([{ data: floats(0, 1, 2), shape: [1, 3] }]);
  const [many] = program.run({ x: { data: new Float32Array(3e7).fill(4), shape: [1e7, 3] } });
  assert.deepEqual([one.shape, one.data], [[1, 3], floats(-1, 1, 3)]);
  assert.deepEqual([many.shape, many.data.at(-1)], [[1e7, 3], 7]);
});

test("a model comes with other files, but not with another model", async () => {
  const model = read("affine.tflite");
  const program = await load({ "a.tflite": model, "labels.json": new Uint8Array(2) }, null);
  assert.equal(program.inputs.length, 1);
  await assert.rejects(load({ "a.tflite": model, "b.onnx": model }), /give one model/);
  await assert.rejects(load({ "a": model, "a/b": model }), { code: "invalid_argument" });
  assert.throws(() => program.run([new Float32Array(1)]), /as { data, shape }/);
});

test("a shape depends on the values", async () => {
  const program = await load(read("positives.tflite"));
  const data = new Uint8Array(program.inputs[0].shape.reduce((a, b) => a * b));
  assert.equal(program.run([{ data }])[0].data.length, 0);
  assert.equal(program.run([{ data: data.fill(1) }])[0].shape[0], data.length);
});

test("ONNX, in one file or in two", async () => {
  for (const source of [read("whole.onnx"), files("model.onnx", "weights")]) {
    const [y] = (await load(source)).run([{ data: BigInt64Array.of(3n, 199n), shape: [2] }]);
    assert.deepEqual(y.data, floats(6, 7, 398, 399));
  }
});

test("Paddle", async () => {
  const program = await load(files("inference.json", "inference.pdiparams"));
  const [y] = program.run([{ data: floats(1, 2, 3, 4), shape: [2, 2] }]);
  assert.deepEqual(y.data, floats(11, 22, 13, 24));
});

test("a signature, with other shapes", async () => {
  const shapes = { a: [1, 1], b: [1, 1] };
  const program = await load(read("three_outputs.tflite"), { signature: "serve", shapes });
  const outputs = program.run({ a: { data: floats(5) }, b: { data: floats(9, 3).subarray(1) } });
  assert.deepEqual(Object.fromEntries(outputs.map(({ name, data }) => [name, data[0]])),
                   { product: 15, difference: 2, total: 8 });
});

test("variables last until they are reset", async () => {
  const program = await load(read("counter.tflite"));
  const data = new Float32Array(program.inputs[0].shape.reduce((a, b) => a * b, 1)).fill(2);
  const step = () => program.run([{ data }])[0].data[0];
  const first = step();
  assert.equal(step(), first + 2);
  program.reset();
  assert.equal(step(), first);
});

test("errors are exceptions, and leave the program working", async () => {
  await assert.rejects(load(read("affine.tflite").subarray(0, 99)), error("invalid_model", /damaged/));
  await assert.rejects(load("model.tflite"), error("invalid_argument", /bytes/));
  await assert.rejects(load(read("whole.onnx"), { threads: 2 }), error("invalid_argument", /threads/));
  await assert.rejects(load({ ...files("model.onnx"), notes: new Uint8Array(1) }), error("io", /weights/));
  const program = await load(read("whole.onnx"));
  const run = (data, shape = [1]) => () => program.run([{ data, shape }]);
  assert.throws(run(Float64Array.of(1)), error("invalid_input", /must be BigInt64Array/));
  assert.throws(run(BigInt64Array.of(1n), [1.5]), error("invalid_argument", /integers/));
  assert.throws(run(BigInt64Array.of(1n), [2]), FerruleError);
  assert.throws(run(BigInt64Array.of(200n)), { op: 0 });
  assert.throws(() => program.run([]), error("invalid_input", /"ids"/));
  assert.deepEqual(run(BigInt64Array.of(1n))()[0].data, floats(2, 3));
  program.close();
  program.close();
  assert.throws(run(BigInt64Array.of(1n)), error("invalid_argument", /closed/));
});
