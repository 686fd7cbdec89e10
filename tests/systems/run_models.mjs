// Does what run_models.cc does, through the JavaScript package that the first argument names.
import { readFileSync, writeFileSync } from "node:fs";

const [module, ...folders] = process.argv.slice(2);
const { load } = await import(module);
const ARRAYS = {
  float32: Float32Array,
  int8: Int8Array,
  uint8: Uint8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  bool: Uint8Array,
};

try {
  for (const folder of folders) {
    const program = await load(readFileSync(`${folder}/model.tflite`));
    const inputs = program.inputs.map(({ dtype }, i) => ({
      data: new ARRAYS[dtype](new Uint8Array(readFileSync(`${folder}/input_${i}`)).buffer),
      shape: readFileSync(`${folder}/shape_${i}`, "utf8").split("\n").filter(Boolean).map(Number),
    }));
    program.run(inputs).forEach(({ data }, i) => writeFileSync(`${folder}/output_${i}`, data));
    program.close();
  }
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
