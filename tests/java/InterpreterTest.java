import static com.google.common.truth.Truth.assertThat;
import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertThrows;

import ferrule.lite.DataType;
import ferrule.lite.GpuDelegate;
import ferrule.lite.Interpreter;
import ferrule.lite.Tensor;
import java.io.File;
import java.nio.BufferOverflowException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.nio.ReadOnlyBufferException;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import org.junit.Test;

/** tests/python/java/test_jar.py writes the models. "affine" gives 2x - 1. */
public final class InterpreterTest {
  private static final float[][] X = {{0, 1, 2}, {3, 4, 5}};
  private static final float[][] Y = {{-1, 1, 3}, {5, 7, 9}};
  /** Enough floats for a direct buffer to be used in place. */
  private static final int LARGE = 6000;

  private static File file(String name) {
    return new File(System.getProperty("models"), name + ".tflite");
  }

  private static Interpreter open(String name) {
    return new Interpreter(file(name));
  }

  private static ByteBuffer direct(int floats) {
    return ByteBuffer.allocateDirect(4 * floats).order(ByteOrder.nativeOrder());
  }

  private static ByteBuffer ramp(ByteBuffer buffer) {
    for (int i = 0; buffer.hasRemaining(); ++i) {
      buffer.putFloat(i);
    }
    return buffer;
  }

  private static void assertAffineRamp(FloatBuffer values, int start, int count) {
    for (int i = 0; i < count; ++i) {
      assertThat(values.get(start + i)).isEqualTo(2f * i - 1);
    }
  }

  private static List<ByteBuffer> eachKindOfBuffer(int floats) {
    List<ByteBuffer> buffers = new ArrayList<>();
    for (ByteOrder order : new ByteOrder[] {ByteOrder.BIG_ENDIAN, ByteOrder.LITTLE_ENDIAN}) {
      buffers.add(ByteBuffer.allocate(4 * floats).order(order));
      buffers.add(ByteBuffer.allocateDirect(4 * floats).order(order));
    }
    return buffers;
  }

  private static FloatBuffer floats(ByteBuffer bytes) {
    ByteBuffer whole = bytes.duplicate().order(bytes.order());
    whole.clear();
    return whole.asFloatBuffer();
  }

  @Test
  public void arraysResizeTheInput() throws Exception {
    byte[] content = Files.readAllBytes(file("affine").toPath());
    try (Interpreter model =
             new Interpreter(ByteBuffer.allocateDirect(content.length).put(content))) {
      assertThat(model.getLastNativeInferenceDurationNanoseconds()).isNull();
      float[][] matrix = new float[2][3];
      model.run(X, matrix);
      assertArrayEquals(Y, matrix);
      float[] row = new float[3];
      model.run(X[1], row);
      assertArrayEquals(Y[1], row, 0);
      assertArrayEquals(new int[] {3}, model.getOutputTensor(0).shape());
      model.run(4f, new float[1]);
      assertThat(model.getOutputTensor(0).asReadOnlyBuffer().getFloat()).isEqualTo(7f);
      assertThat(model.getLastNativeInferenceDurationNanoseconds()).isGreaterThan(0L);
    }
  }

  @Test
  public void eachBufferIsReadAndWrittenInItsOwnOrder() {
    try (Interpreter model = open("affine")) {
      for (int size : new int[] {6, LARGE}) {
        model.resizeInput(0, new int[] {size});
        for (ByteBuffer input : eachKindOfBuffer(size)) {
          ramp(input);
          for (ByteBuffer output : eachKindOfBuffer(size + 2)) {
            output.position(4);
            model.run(input, output);
            assertAffineRamp(floats(output), 1, size);
            assertThat(output.position()).isEqualTo(4 + 4 * size);
            assertThat(output.getFloat(0) + output.getFloat()).isEqualTo(0f);

            FloatBuffer typed = floats(output);
            model.run(floats(input), typed);
            assertAffineRamp(typed, 0, size);
            assertThat(typed.position()).isEqualTo(size);
          }
        }
      }
    }
  }

  @Test
  public void everyTypeGoesThrough() {
    Object[] inputs = {new int[] {1, -2}, new long[] {1L << 40, -3}, new short[] {258, -4},
        new byte[] {-1, 5}, new byte[] {-128, 6}, new boolean[] {true, false}};
    Object[] outputs = {
        new int[2], new long[2], new short[2], new byte[2], new byte[2], new boolean[2]};
    Map<Integer, Object> targets = new HashMap<>();
    for (int i = 0; i < outputs.length; ++i) {
      targets.put(i, outputs[i]);
    }
    try (Interpreter model = open("each_type")) {
      model.runForMultipleInputsOutputs(inputs, targets);
      assertArrayEquals(inputs, outputs);
      assertThat(model.getInputTensor(4).dataType()).isEqualTo(DataType.INT8);
      assertThat(model.getInputTensor(4).quantizationParams().getScale()).isEqualTo(0.5f);
      assertThat(model.getInputTensor(4).quantizationParams().getZeroPoint()).isEqualTo(-3);

      ByteBuffer longs = ByteBuffer.allocate(16);
      ByteBuffer shorts = ByteBuffer.allocateDirect(4);
      targets.put(1, longs);
      targets.put(2, shorts);
      model.runForMultipleInputsOutputs(inputs, targets);
      assertThat(longs.getLong(0)).isEqualTo(1L << 40);
      assertThat(shorts.getShort(0)).isEqualTo((short) 258);
    }
  }

  @Test
  public void oneBufferCanBeBothInputAndOutput() {
    try (Interpreter model = open("affine")) {
      model.resizeInput(0, new int[] {LARGE});
      ByteBuffer both = ramp(direct(LARGE));
      both.rewind();
      model.run(both, both);
      assertAffineRamp(floats(both), 0, LARGE);
    }
  }

  @Test
  public void aLaterRunLeavesAnEarlierOutputAlone() {
    try (Interpreter model = open("affine")) {
      model.resizeInput(0, new int[] {LARGE});
      ByteBuffer first = direct(LARGE);
      model.run(direct(LARGE), direct(LARGE));
      assertThrows(IllegalStateException.class, model.getOutputTensor(0)::asReadOnlyBuffer);
      model.run(direct(LARGE), null);
      ByteBuffer view = model.getOutputTensor(0).asReadOnlyBuffer();
      model.run(ramp(direct(LARGE)), first);
      assertAffineRamp(view.asFloatBuffer(), 0, LARGE);
      model.run(direct(LARGE), null);
      assertAffineRamp(floats(first), 0, LARGE);
      assertThat(view.getFloat(40)).isEqualTo(-1f);
    }
  }

  @Test
  public void aResultTakesTheShapeThatTheDataGivesIt() {
    try (Interpreter model = open("positives")) {
      long[][] found = new long[2][1];
      model.run(new boolean[] {false, true, true, false}, found);
      assertArrayEquals(new long[][] {{1}, {2}}, found);
      model.run(new boolean[4], new long[0][1]);
      model.run(new boolean[] {true, true, true, true}, null);
      assertThat(model.getOutputTensor(0).asReadOnlyBuffer().getLong(24)).isEqualTo(3L);
    }
  }

  @Test
  public void signaturesShareVariables() {
    try (Interpreter model = open("counter")) {
      assertArrayEquals(new String[] {"add", "scale"}, model.getSignatureKeys());
      float[] y = new float[1];
      List<Float> seen = new ArrayList<>();
      for (String key : new String[] {"add", "scale", null, "scale"}) {
        if (key == null) {
          model.resetVariableTensors();
          continue;
        }
        model.runSignature(
            Collections.singletonMap("x", new float[] {2}), Collections.singletonMap("y", y), key);
        seen.add(y[0]);
      }
      assertThat(seen).containsExactly(12f, 24f, 20f).inOrder();
      assertThrows(IllegalArgumentException.class, () -> model.getSignatureInputs("other"));
      assertThrows(
          IllegalArgumentException.class, () -> model.getInputTensorFromSignature("z", "add"));
    }
  }

  @Test
  public void anInputThatIsLeftOutKeepsItsValueOrIsRefused() {
    try (Interpreter model = open("three_outputs")) {
      float[][] difference = new float[2][3];
      Exception unset =
          assertThrows(IllegalArgumentException.class, () -> model.run(X, difference));
      assertThat(unset.getMessage()).contains("never set");
      model.runForMultipleInputsOutputs(new Object[] {X, X}, Collections.emptyMap());
      model.run(new float[][] {{1, 1, 1}}, difference);
      assertArrayEquals(new float[][] {{1, 0, -1}, {-2, -3, -4}}, difference);

      model.resizeInput(0, new int[] {LARGE});
      model.resizeInput(1, new int[] {LARGE});
      model.runForMultipleInputsOutputs(
          new Object[] {direct(LARGE), direct(LARGE)}, Collections.emptyMap());
      assertThrows(IllegalStateException.class, () -> model.run(direct(LARGE), null));
    }
  }

  @Test
  public void mistakesThrow() {
    try (Interpreter model = open("affine")) {
      float[][] y = new float[2][3];
      Object[] wrongInputs = {null, new int[2][3], new Float[2][3], "text", direct(5),
          new float[][] {{1, 2, 3}, {4}}, new float[][] {{1, 2, 3}, null}};
      for (Object input : wrongInputs) {
        assertThrows(IllegalArgumentException.class, () -> model.run(input, y));
      }
      Object[] wrongOutputs = {new int[2][3], new float[3][2], direct(5), 1f,
          new float[][] {new float[3], new float[2]}};
      for (Object output : wrongOutputs) {
        assertThrows(IllegalArgumentException.class, () -> model.run(X, output));
      }
      assertThrows(BufferOverflowException.class, () -> model.run(X, ramp(direct(6))));
      assertThrows(ReadOnlyBufferException.class, () -> model.run(X, direct(6).asReadOnlyBuffer()));
      assertThrows(IllegalArgumentException.class, () -> model.resizeInput(0, new int[] {-1}));
      assertThrows(IllegalArgumentException.class, () -> model.resizeInput(0, new int[9]));
      assertThrows(IllegalArgumentException.class, () -> model.resizeInput(0, new int[1], true));
      assertThrows(IllegalArgumentException.class, () -> model.getInputIndex("other"));
      assertThrows(IllegalStateException.class, () -> model.setCancelled(true));
      model.run(X, y);
      assertArrayEquals(Y, y);
    }
    Exception missing = assertThrows(IllegalArgumentException.class, () -> open("missing"));
    assertThat(missing.getMessage()).contains("missing.tflite");
    assertThrows(IllegalArgumentException.class, () -> new Interpreter(direct(9)));
    assertThrows(IllegalArgumentException.class,
        () -> new Interpreter(file("affine"), new Interpreter.Options().addDelegate(() -> 1)));
  }

  @Test
  public void namesStayText() {
    try (Interpreter model = open("each_type")) {
      assertThat(model.getInputTensor(0).name()).isEqualTo("\ud83d\ude00\0\ufffd");
    }
  }

  @Test
  public void aViewOutlivesItsInterpreter() {
    Interpreter model = open("affine");
    model.run(X, null);
    Tensor output = model.getOutputTensor(0);
    ByteBuffer view = output.asReadOnlyBuffer();
    model.close();
    model.close();
    System.gc();
    assertAffineRamp(view.asFloatBuffer(), 0, 6);
    assertThrows(IllegalArgumentException.class, output::asReadOnlyBuffer);
    assertThrows(IllegalStateException.class, () -> model.run(X, null));
    assertThrows(IllegalStateException.class, model::resetVariableTensors);
  }

  @Test(timeout = 120_000)
  public void aSecondThreadIsRefusedButCanCancel() throws Exception {
    Interpreter.Options options = new Interpreter.Options().setCancellable(true);
    try (Interpreter model = new Interpreter(file("endless"), options)) {
      CompletableFuture<Void> run = CompletableFuture.runAsync(() -> model.run(1f, null));
      while (model.getInputTensor(0).numDimensions() > 0) {
        Thread.sleep(1);
      }
      assertThrows(IllegalStateException.class, () -> model.run(1f, null));
      assertThrows(IllegalStateException.class, model::close);
      model.setCancelled(true);
      Throwable cause = assertThrows(ExecutionException.class, run::get).getCause();
      assertThat(cause).isInstanceOf(IllegalArgumentException.class);
      assertThat(cause.getMessage()).contains("cancelled");
      assertThrows(IllegalArgumentException.class, () -> model.run(-1f, null));
      assertThrows(IllegalStateException.class, model.getOutputTensor(0)::asReadOnlyBuffer);
      model.setCancelled(false);
      model.run(-1f, null);
    }
  }

  @Test
  public void theGpuGivesTheSameAnswer() {
    GpuDelegate gpu = new GpuDelegate();
    Interpreter.Options options = new Interpreter.Options().addDelegate(gpu);
    try (Interpreter model = new Interpreter(file("affine"), options)) {
      gpu.close();
      float[][] y = new float[2][3];
      model.run(X, y);
      assertArrayEquals(Y, y);
    }
    assertThrows(IllegalArgumentException.class, () -> new Interpreter(file("affine"), options));
  }
}
