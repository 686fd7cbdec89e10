// Ferrule for browsers and Node: a layer over the C interface. ferrule.d.mts describes it.
import createEngine from "./engine.mjs";

// In the order of ferrule_dtype and ferrule_status.
const ARRAYS = {
  bool: Uint8Array,
  int8: Int8Array,
  uint8: Uint8Array,
  int16: Int16Array,
  uint16: Uint16Array,
  int32: Int32Array,
  uint32: Uint32Array,
  int64: BigInt64Array,
  uint64: BigUint64Array,
  float16: Uint16Array,
  float32: Float32Array,
  float64: Float64Array,
  complex64: Float32Array,
};
const DTYPES = Object.keys(ARRAYS);
const CODES = ("ok invalid_argument invalid_model invalid_input unsupported io over_limit " +
               "cancelled out_of_memory internal device").split(" ");
// Where a model of several files is put, in the engine's own file system.
const FOLDER = "/model";

let starting;
let engine;

export class FerruleError extends Error {
  constructor(code, message, op = null) {
    super(message);
    this.name = "FerruleError";
    this.code = code;
    this.op = op;
  }
}

function check(status) {
  if (status === 0) return;
  const op = engine._ferrule_last_error_op();
  const message = engine.UTF8ToString(engine._ferrule_last_error());
  throw new FerruleError(CODES[status], message, op < 0 ? null : op);
}

const isBytes = (value) => value instanceof ArrayBuffer || ArrayBuffer.isView(value);
const isRecord = (value) => typeof value === "object" && value !== null && !isBytes(value);

function asBytes(value) {
  if ((value.buffer ?? value).detached) {
    throw new FerruleError("invalid_argument", "an array was transferred away, and has no data");
  }
  if (!ArrayBuffer.isView(value)) return new Uint8Array(value);
  return new Uint8Array(value.buffer, value.byteOffset, value.byteLength);
}

/** A view of the engine's memory. It is valid only until the next call, which may move that. */
const view = (Type, address, length) => new Type(engine.HEAPU8.buffer, address, length);

/** The arguments of some calls, copied into the engine's memory. */
class Arguments {
  #blocks = [];

  static during(action) {
    const held = new Arguments();
    try {
      return action(held);
    } finally {
      for (const block of held.#blocks) engine._free(block);
    }
  }

  bytes(value) {
    const block = value.byteLength < 2 ** 31 ? engine._malloc(value.byteLength + 1) : 0;
    if (block === 0) {
      throw new FerruleError("out_of_memory", `there is no room for ${value.byteLength} bytes`);
    }
    this.#blocks.push(block);
    engine.HEAPU8.set(asBytes(value), block);
    return block;
  }

  text(value) {
    return this.bytes(new TextEncoder().encode(`${value}\0`));
  }

  shape(value, name) {
    if (!Array.isArray(value) || !value.every(Number.isSafeInteger)) {
      throw new FerruleError("invalid_argument", `the shape of '${name}' is not a list of integers`);
    }
    return [this.bytes(BigInt64Array.from(value, BigInt)), value.length];
  }

  /** Calls a function whose last parameter takes a pointer as its result. */
  result(call, ...parameters) {
    const slot = this.bytes(new Uint32Array(1));
    check(call(...parameters, slot));
    return view(Uint32Array, slot, 1)[0];
  }
}

/** Reads a ferrule_tensor; layout.cc checks the offsets. */
function readTensor(address, withData) {
  const [name, type, rank, shape, signature, , count, scales, zeroPoints, axis, size, data] =
      view(Int32Array, address, 12);
  const dimensions = (at) => Array.from(view(BigInt64Array, at, rank), Number);
  const quantization = count === 0 ? null : {
    scales: [...view(Float32Array, scales, count)],
    zeroPoints: [...view(Int32Array, zeroPoints, count)],
    axis,
  };
  const tensor = {
    name: engine.UTF8ToString(name),
    dtype: DTYPES[type],
    shape: dimensions(shape),
    shapeSignature: dimensions(signature),
    quantization,
  };
  if (withData) tensor.data = new ARRAYS[tensor.dtype](engine.HEAPU8.slice(data, data + size).buffer);
  return tensor;
}

/** Bytes of another type could have the right size, and would be misread. */
function checkValues(data, { name, dtype }) {
  const given = data?.[Symbol.toStringTag]?.replace("Clamped", "") ?? "untyped data";
  if (given === ARRAYS[dtype].name || (dtype === "float16" && given === "Float16Array")) return;
  throw new FerruleError(
      "invalid_input", `input '${name}' is ${dtype}: its data must be ${ARRAYS[dtype].name}, not ${given}`);
}

const unreachable = new FinalizationRegistry((handle) => engine._ferrule_execution_free(handle));

class Program {
  #execution;

  constructor(held, program) {
    const describe = (length, call) =>
        Array.from({ length }, (_, i) => readTensor(held.result(call, program, i), false));
    this.inputs =
        describe(engine._ferrule_program_input_count(program), engine._ferrule_program_input);
    this.outputs =
        describe(engine._ferrule_program_output_count(program), engine._ferrule_program_output);
    this.#execution = held.result(engine._ferrule_execution_create, program, 0);
    unreachable.register(this, this.#execution, this);
  }

  run(inputs) {
    const execution = this.#open();
    return Arguments.during((held) => {
      for (const [i, input] of this.#inOrder(inputs).entries()) {
        const spec = this.inputs[i];
        if (!isRecord(input)) {
          throw new FerruleError("invalid_input", `give input '${spec.name}' as { data, shape }`);
        }
        checkValues(input.data, spec);
        check(engine._ferrule_execution_set_input_with_shape(
            execution, i, ...held.shape(input.shape ?? spec.shape, spec.name),
            held.bytes(input.data), input.data.byteLength));
      }
      check(engine._ferrule_execution_run(execution));
      return this.outputs.map(
          (_, i) => readTensor(held.result(engine._ferrule_execution_output, execution, i), true));
    });
  }

  reset() {
    check(engine._ferrule_execution_reset_variables(this.#open()));
  }

  close() {
    unreachable.unregister(this);
    engine._ferrule_execution_free(this.#execution);
    this.#execution = 0;
  }

  #open() {
    if (this.#execution === 0) throw new FerruleError("invalid_argument", "the program is closed");
    return this.#execution;
  }

  #inOrder(inputs) {
    const names = this.inputs.map((input) => input.name);
    const keys = isRecord(inputs) ? Object.keys(inputs) : [];
    if (keys.length === names.length) {
      if (Array.isArray(inputs)) return inputs;
      if (names.every((name) => keys.includes(name))) return names.map((name) => inputs[name]);
    }
    const wanted = `run() takes a { data, shape } for each of ${JSON.stringify(names)}`;
    const given = Array.isArray(inputs) ? keys.length : JSON.stringify(keys);
    throw new FerruleError("invalid_input", `${wanted}, and got ${given}`);
  }
}

function removeFolder(folder) {
  for (const name of engine.FS.readdir(folder)) {
    if (name === "." || name === "..") continue;
    const path = `${folder}/${name}`;
    engine.FS.isDir(engine.FS.stat(path).mode) ? removeFolder(path) : engine.FS.unlink(path);
  }
  engine.FS.rmdir(folder);
}

function loadFolder(held, files) {
  engine.FS.mkdir(FOLDER);
  try {
    for (const [name, bytes] of files) {
      const path = `${FOLDER}/${name}`;
      if (name.split("/").some((part) => ["", ".", ".."].includes(part)) ||
          files.some(([other]) => name.startsWith(`${other}/`))) {
        throw new FerruleError("invalid_argument", `'${name}' is not the name of a file in a folder`);
      }
      engine.FS.mkdirTree(path.slice(0, path.lastIndexOf("/")));
      engine.FS.writeFile(path, asBytes(bytes), { canOwn: true });
    }
    // A folder is searched only for the formats that have several files.
    const whole = files.filter(([name]) => /\.(tflite|onnx|ort)$/i.test(name)).map(([name]) => name);
    if (whole.length > 1) {
      throw new FerruleError("invalid_argument", `give one model, not ${JSON.stringify(whole)}`);
    }
    return held.result(engine._ferrule_model_load, held.text([FOLDER, ...whole].join("/")));
  } finally {
    removeFolder(FOLDER);
  }
}

function loadModel(source) {
  const files = isRecord(source) ? Object.entries(source) : [["", source]];
  if (files.length === 0 || !files.every(([, bytes]) => isBytes(bytes))) {
    throw new FerruleError(
        "invalid_argument",
        "load() takes a model's bytes, as from `await response.arrayBuffer()`, or the bytes of its " +
        "files by their names");
  }
  return Arguments.during((held) => {
    if (files.length > 1) return loadFolder(held, files);
    const [[, bytes]] = files;
    return held.result(engine._ferrule_model_load_bytes, held.bytes(bytes), bytes.byteLength);
  });
}

function compile(held, model, { shapes, signature, ...others }) {
  for (const name of Object.keys(others)) {
    throw new FerruleError("invalid_argument", `there is no option '${name}'; use shapes or signature`);
  }
  const options = held.result(engine._ferrule_compile_options_create);
  try {
    check(engine._ferrule_compile_options_set_signature(options, held.text(signature ?? "")));
    for (const [name, shape] of Object.entries(shapes ?? {})) {
      check(engine._ferrule_compile_options_set_shape(
          options, held.text(name), ...held.shape(shape, name)));
    }
    return held.result(engine._ferrule_model_compile, model, options);
  } finally {
    engine._ferrule_compile_options_free(options);
  }
}

export async function load(source, options) {
  engine = await (starting ??= createEngine());
  const model = loadModel(source);
  let program = 0;
  try {
    return Arguments.during((held) => {
      program = compile(held, model, options ?? {});
      return new Program(held, program);
    });
  } finally {
    // The execution keeps what it needs of both.
    engine._ferrule_program_free(program);
    engine._ferrule_model_free(model);
  }
}
