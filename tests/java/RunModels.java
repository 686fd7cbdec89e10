import ferrule.lite.Interpreter;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;

/**
 * For each folder, runs its model.tflite on input_N, of the shape in shape_N, and writes output_N.
 * With -Dseconds, it then prints the median milliseconds of a whole call and of the engine's part.
 */
public final class RunModels {
  private RunModels() {}

  public static void main(String[] folders) throws IOException {
    for (String folder : folders) {
      try (Interpreter model = new Interpreter(Paths.get(folder, "model.tflite").toFile())) {
        Object[] inputs = readInputs(model, Paths.get(folder));
        model.runForMultipleInputsOutputs(inputs, new HashMap<>());
        model.resetVariableTensors();
        Map<Integer, Object> outputs = new HashMap<>();
        for (int i = 0; i < model.getOutputTensorCount(); ++i) {
          outputs.put(i, direct(model.getOutputTensor(i).numBytes()));
        }
        call(model, inputs, outputs);
        for (int i = 0; i < outputs.size(); ++i) {
          ByteBuffer output = (ByteBuffer) outputs.get(i);
          byte[] bytes = new byte[output.flip().remaining()];
          output.get(bytes);
          Files.write(Paths.get(folder, "output_" + i), bytes);
        }
        if (Integer.getInteger("seconds") != null) {
          time(model, inputs, outputs, Integer.getInteger("seconds") * 1_000_000_000L);
        }
      }
    }
  }

  private static ByteBuffer direct(int size) {
    return ByteBuffer.allocateDirect(size).order(ByteOrder.nativeOrder());
  }

  private static Object[] readInputs(Interpreter model, Path folder) throws IOException {
    Object[] inputs = new Object[model.getInputTensorCount()];
    for (int i = 0; i < inputs.length; ++i) {
      model.resizeInput(i,
          Files.readAllLines(folder.resolve("shape_" + i))
              .stream()
              .mapToInt(Integer::parseInt)
              .toArray());
      byte[] bytes = Files.readAllBytes(folder.resolve("input_" + i));
      inputs[i] = direct(bytes.length).put(bytes);
    }
    return inputs;
  }

  private static void call(Interpreter model, Object[] inputs, Map<Integer, Object> outputs) {
    for (Object output : outputs.values()) {
      ((ByteBuffer) output).clear();
    }
    model.runForMultipleInputsOutputs(inputs, outputs);
  }

  private static void time(
      Interpreter model, Object[] inputs, Map<Integer, Object> outputs, long span) {
    long[][] times = new long[2][100_000];
    int runs = 0;
    for (long end = System.nanoTime() + span; runs < times[0].length && System.nanoTime() < end;
        ++runs) {
      long start = System.nanoTime();
      call(model, inputs, outputs);
      times[0][runs] = System.nanoTime() - start;
      times[1][runs] = model.getLastNativeInferenceDurationNanoseconds();
    }
    for (long[] each : times) {
      Arrays.sort(each, 0, runs);
      System.out.println(each[runs / 2] / 1e6);
    }
  }
}
