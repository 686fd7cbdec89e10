package ferrule.lite;

import java.io.File;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;

/**
 * What an {@link Interpreter} does.
 *
 * <p>A tensor's values go in and out as an array of primitives with its shape, as a buffer of its
 * type, or as a ByteBuffer. An input may also be a boxed number. Each buffer is read and written in
 * the byte order that it declares. A value that does not fit throws IllegalArgumentException.
 */
public interface InterpreterApi extends AutoCloseable {
  /** How a model runs. An interpreter reads them once, when it is made. */
  class Options {
    /** Where LiteRT looks for its library. Ferrule always uses its own. */
    public enum TfLiteRuntime {
      FROM_APPLICATION_ONLY,
      FROM_SYSTEM_ONLY,
      PREFER_SYSTEM_OVER_APPLICATION
    }

    private final List<Delegate> delegates = new ArrayList<>();
    private final List<DelegateFactory> factories = new ArrayList<>();
    private int threads = -1;
    private boolean isCancellable;
    private boolean usesNnapi;
    private boolean usesXnnpack = true;
    private TfLiteRuntime runtime = TfLiteRuntime.FROM_APPLICATION_ONLY;

    public Options() {}

    public Options(Options other) {
      delegates.addAll(other.delegates);
      factories.addAll(other.factories);
      threads = other.threads;
      isCancellable = other.isCancellable;
      usesNnapi = other.usesNnapi;
      usesXnnpack = other.usesXnnpack;
      runtime = other.runtime;
    }

    /** The default, -1, means 1, as 0 does. */
    public Options setNumThreads(int numThreads) {
      threads = numThreads;
      return this;
    }

    public int getNumThreads() {
      return threads;
    }

    /** Allows {@link Interpreter#setCancelled}. */
    public Options setCancellable(boolean allow) {
      isCancellable = allow;
      return this;
    }

    public boolean isCancellable() {
      return isCancellable;
    }

    /** An interpreter refuses any but a {@link GpuDelegate}. */
    public Options addDelegate(Delegate delegate) {
      delegates.add(delegate);
      return this;
    }

    public List<Delegate> getDelegates() {
      return Collections.unmodifiableList(delegates);
    }

    public Options addDelegateFactory(DelegateFactory factory) {
      factories.add(factory);
      return this;
    }

    public List<DelegateFactory> getDelegateFactories() {
      return Collections.unmodifiableList(factories);
    }

    /** Has no effect. */
    public Options setUseNNAPI(boolean useNnapi) {
      usesNnapi = useNnapi;
      return this;
    }

    public boolean getUseNNAPI() {
      return usesNnapi;
    }

    /** Has no effect: Ferrule's own kernels run either way. */
    public Options setUseXNNPACK(boolean useXnnpack) {
      usesXnnpack = useXnnpack;
      return this;
    }

    public boolean getUseXNNPACK() {
      return usesXnnpack;
    }

    /** Has no effect. */
    public Options setRuntime(TfLiteRuntime value) {
      runtime = value;
      return this;
    }

    public TfLiteRuntime getRuntime() {
      return runtime;
    }
  }

  /** {@code options} may be null. */
  static InterpreterApi create(File modelFile, Options options) {
    return new Interpreter(modelFile, options == null ? null : new Interpreter.Options(options));
  }

  /** {@code options} may be null. */
  static InterpreterApi create(ByteBuffer model, Options options) {
    return new Interpreter(model, options == null ? null : new Interpreter.Options(options));
  }

  /** {@link #runForMultipleInputsOutputs} for the first input and the first output. */
  void run(Object input, Object output);

  /**
   * Runs the model. An array resizes its input. An input buffer must have the tensor's size, as its
   * capacity or else as what remains of it, and keeps its position. An output is written at its
   * buffer's position, which then moves on. An output that is left out, or null, can be read with
   * {@link Tensor#asReadOnlyBuffer}.
   */
  void runForMultipleInputsOutputs(Object[] inputs, Map<Integer, Object> outputs);

  /** Runs a signature, with its values by name. The key may be null if there is only one. */
  void runSignature(Map<String, Object> inputs, Map<String, Object> outputs, String signatureKey);

  /** Runs the only signature. */
  void runSignature(Map<String, Object> inputs, Map<String, Object> outputs);

  /**
   * Gives the outputs their shapes after a resize, which the next run would otherwise do. Throws
   * IllegalStateException if the model cannot take the inputs' shapes.
   */
  void allocateTensors();

  void resizeInput(int position, int[] shape);

  /** With {@code strict}, only the dimensions that are -1 in the shape signature may change. */
  void resizeInput(int position, int[] shape, boolean strict);

  int getInputTensorCount();

  int getOutputTensorCount();

  int getInputIndex(String name);

  int getOutputIndex(String name);

  Tensor getInputTensor(int position);

  Tensor getOutputTensor(int position);

  String[] getSignatureKeys();

  String[] getSignatureInputs(String signatureKey);

  String[] getSignatureOutputs(String signatureKey);

  Tensor getInputTensorFromSignature(String name, String signatureKey);

  Tensor getOutputTensorFromSignature(String name, String signatureKey);

  /** The time of the last run without its copies; null if it failed, or there was none. */
  Long getLastNativeInferenceDurationNanoseconds();

  /** Frees the model. Closing again does nothing. */
  @Override
  void close();
}
