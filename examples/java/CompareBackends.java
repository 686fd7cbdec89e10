import ferrule.lite.DataType;
import ferrule.lite.GpuDelegate;
import ferrule.lite.Interpreter;
import ferrule.lite.Tensor;
import java.io.File;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.Collections;
import java.util.Locale;

/**
 * Times a model on the processor and on the GPU, and prints how far their outputs differ.
 *
 * <p>Run it with: java -cp build/release/java/ferrule.jar CompareBackends.java model.tflite
 */
public final class CompareBackends {
  private static final int RUNS = 21;

  private CompareBackends() {}

  public static void main(String[] arguments) {
    if (arguments.length != 1) {
      System.err.println("usage: CompareBackends MODEL.tflite");
      System.exit(2);
    }
    File model = new File(arguments[0]);
    try (GpuDelegate gpu = new GpuDelegate()) {
      int threads = Runtime.getRuntime().availableProcessors();
      double[][] expected =
          measure("processor", model, new Interpreter.Options().setNumThreads(threads));
      double[][] actual = measure("GPU", model, new Interpreter.Options().addDelegate(gpu));
      for (int i = 0; i < expected.length; ++i) {
        printDifference(i, expected[i], actual[i]);
      }
    } catch (IllegalArgumentException e) {
      System.err.println("error: " + e.getMessage());
      System.exit(1);
    }
  }

  /** Prints the median time of a run, and returns the outputs of the first. */
  private static double[][] measure(String place, File model, Interpreter.Options options) {
    try (Interpreter interpreter = new Interpreter(model, options)) {
      Object[] inputs = new Object[interpreter.getInputTensorCount()];
      for (int i = 0; i < inputs.length; ++i) {
        inputs[i] = ramp(interpreter.getInputTensor(i));
      }
      interpreter.runForMultipleInputsOutputs(inputs, Collections.emptyMap());
      double[][] outputs = new double[interpreter.getOutputTensorCount()][];
      for (int i = 0; i < outputs.length; ++i) {
        outputs[i] = valuesOf(interpreter.getOutputTensor(i));
      }
      long[] times = new long[RUNS];
      for (int run = 0; run < RUNS; ++run) {
        interpreter.runForMultipleInputsOutputs(inputs, Collections.emptyMap());
        times[run] = interpreter.getLastNativeInferenceDurationNanoseconds();
      }
      Arrays.sort(times);
      System.out.printf(Locale.ROOT, "%s: %.3f ms%n", place, times[RUNS / 2] / 1e6);
      return outputs;
    }
  }

  /** Floats rise from 0 toward 1, and bytes through their range. Other types stay 0. */
  private static ByteBuffer ramp(Tensor input) {
    ByteBuffer bytes = ByteBuffer.allocateDirect(input.numBytes()).order(ByteOrder.nativeOrder());
    DataType type = input.dataType();
    int count = input.numElements();
    for (int i = 0; i < count; ++i) {
      if (type == DataType.FLOAT32) {
        bytes.putFloat((float) i / count);
      } else if (type.byteSize() == 1) {
        bytes.put((byte) (256L * i / count - (type == DataType.INT8 ? 128 : 0)));
      }
    }
    return bytes;
  }

  private static double[] valuesOf(Tensor output) {
    ByteBuffer bytes = output.asReadOnlyBuffer();
    double[] values = new double[output.numElements()];
    for (int i = 0; i < values.length; ++i) {
      values[i] = next(bytes, output.dataType());
    }
    return values;
  }

  private static double next(ByteBuffer bytes, DataType type) {
    switch (type) {
      case FLOAT32:
        return bytes.getFloat();
      case INT64:
        return bytes.getLong();
      case INT32:
        return bytes.getInt();
      case INT16:
        return bytes.getShort();
      case UINT8:
        return bytes.get() & 0xff;
      default:
        return bytes.get();
    }
  }

  private static void printDifference(int output, double[] expected, double[] actual) {
    if (expected.length != actual.length) {
      System.out.printf(Locale.ROOT, "output %d: the shapes differ%n", output);
      return;
    }
    double largest = 0;
    double peak = 0;
    for (int i = 0; i < expected.length; ++i) {
      largest = Math.max(largest, Math.abs(expected[i] - actual[i]));
      peak = Math.max(peak, Math.abs(expected[i]));
    }
    System.out.printf(Locale.ROOT, "output %d: differs by up to %.3g, at a peak of %.3g%n", output,
        largest, peak);
  }
}
