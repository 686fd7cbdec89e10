export type DType =
  | "bool" | "int8" | "uint8" | "int16" | "uint16" | "int32" | "uint32" | "int64" | "uint64"
  | "float16" | "float32" | "float64" | "complex64";

/** A bool is a Uint8Array, a float16 a Uint16Array of its bits, and a complex64 two floats. */
export type Values =
  | Int8Array | Uint8Array | Uint8ClampedArray | Int16Array | Uint16Array | Int32Array | Uint32Array
  | BigInt64Array | BigUint64Array | Float32Array | Float64Array;

export type Bytes = ArrayBuffer | ArrayBufferView;

/** real = scale * (stored - zeroPoint), with one of each, or one for each index of `axis`. */
export interface Quantization {
  readonly scales: number[];
  readonly zeroPoints: number[];
  readonly axis: number;
}

export interface TensorSpec {
  readonly name: string;
  readonly dtype: DType;
  readonly shape: number[];
  /** The dimensions again, with -1 for each that the file leaves free. */
  readonly shapeSignature: number[];
  readonly quantization: Quantization | null;
}

export interface Input {
  /** Row-major, in the array type of the input's dtype. */
  data: Values;
  /** It may change from run to run on the free axes. The default is the program's. */
  shape?: readonly number[];
}

export interface Output extends TensorSpec {
  /** A copy, which later runs leave as it is. */
  readonly data: Values;
}

export interface LoadOptions {
  /** Shapes in place of the file's, by the input's name. */
  shapes?: Record<string, readonly number[]>;
  /** Which of the model's signatures to run. */
  signature?: string;
}

export interface Program {
  readonly inputs: readonly TensorSpec[];
  readonly outputs: readonly TensorSpec[];
  /** Takes every input, in order or by name. Variables keep their values from run to run. */
  run(inputs: readonly Input[] | Record<string, Input>): Output[];
  /** Puts the variables, such as the state of an LSTM, back as they were before the first run. */
  reset(): void;
  /** Gives the memory back now, without waiting for the garbage collector. */
  close(): void;
}

export class FerruleError extends Error {
  readonly code:
    | "invalid_argument" | "invalid_model" | "invalid_input" | "unsupported" | "io" | "over_limit"
    | "cancelled" | "out_of_memory" | "internal" | "device";
  /** The number, in the model file, of the operator at fault. */
  readonly op: number | null;
}

/** Takes a model's file, or for a model of several files, each file by its name. */
export function load(model: Bytes | Record<string, Bytes>, options?: LoadOptions): Promise<Program>;
