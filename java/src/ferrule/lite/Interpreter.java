package ferrule.lite;

import java.io.File;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * Runs a .tflite file.
 *
 * <pre>{@code
 * try (Interpreter interpreter = new Interpreter(new File("model.tflite"))) {
 *   interpreter.run(input, output);
 * }
 * }</pre>
 *
 * <p>It serves one thread at a time. A call that overlaps another, or follows {@link #close},
 * throws IllegalStateException.
 */
public final class Interpreter implements InterpreterApi {
  /** The options of {@link InterpreterApi}, with setters that can be chained as this type. */
  public static class Options extends InterpreterApi.Options {
    private boolean compressesZeroPoints;

    public Options() {}

    public Options(InterpreterApi.Options other) {
      super(other);
    }

    @Override
    public Options setNumThreads(int numThreads) {
      super.setNumThreads(numThreads);
      return this;
    }

    @Override
    public Options setCancellable(boolean allow) {
      super.setCancellable(allow);
      return this;
    }

    @Override
    public Options addDelegate(Delegate delegate) {
      super.addDelegate(delegate);
      return this;
    }

    @Override
    public Options addDelegateFactory(DelegateFactory factory) {
      super.addDelegateFactory(factory);
      return this;
    }

    @Override
    public Options setUseNNAPI(boolean useNnapi) {
      super.setUseNNAPI(useNnapi);
      return this;
    }

    @Override
    public Options setUseXNNPACK(boolean useXnnpack) {
      super.setUseXNNPACK(useXnnpack);
      return this;
    }

    @Override
    public Options setRuntime(TfLiteRuntime runtime) {
      super.setRuntime(runtime);
      return this;
    }

    /** Has no effect: the processor always computes in float32. */
    public Options setAllowFp16PrecisionForFp32(boolean allow) {
      return this;
    }

    /** Has no effect: outputs are always in the processor's memory. */
    public Options setAllowBufferHandleOutput(boolean allow) {
      return this;
    }

    /** Has no effect. */
    public Options setCompressQuantizationZeroPoints(boolean value) {
      compressesZeroPoints = value;
      return this;
    }

    public boolean getCompressQuantizationZeroPoints() {
      return compressesZeroPoints;
    }
  }

  private final Handle handle;
  private final boolean isCancellable;
  private final Graph main;
  private final Map<String, Signature> signatures = new LinkedHashMap<>();
  private volatile Long lastDuration;

  /** Throws IllegalArgumentException if the file is unreadable, or no model that Ferrule runs. */
  public Interpreter(File modelFile) {
    this(modelFile, null);
  }

  /** {@code options} may be null. */
  public Interpreter(File modelFile, Options options) {
    this(Native.bytes(modelFile.getAbsolutePath()), null, options);
  }

  /** Copies the model from the whole of a direct or mapped buffer. */
  public Interpreter(ByteBuffer model) {
    this(model, null);
  }

  /** {@code options} may be null. */
  public Interpreter(ByteBuffer model, Options options) {
    this(null, checkDirect(model), options);
  }

  private Interpreter(byte[] path, ByteBuffer content, Options given) {
    Options options = given == null ? new Options() : given;
    GpuDelegateFactory.Options gpu = gpuOptions(options);
    isCancellable = options.isCancellable();
    long address = Native.open(path, content, Math.max(options.getNumThreads(), 1),
        gpu == null ? null : Native.bytes(gpu.cacheFolder()),
        gpu != null && gpu.isPrecisionLossAllowed(), isCancellable);
    handle = new Handle(address);
    try {
      main = new Graph(handle, address, 0);
      readSignatures(address);
      main.allocate(address);
    } catch (IllegalStateException e) {
      handle.close();
      // As in LiteRT, a delegate that cannot be applied is the caller's argument.
      throw gpu == null ? e : new IllegalArgumentException(e.getMessage(), e);
    }
  }

  @Override
  public void run(Object input, Object output) {
    runForMultipleInputsOutputs(new Object[] {input}, Collections.singletonMap(0, output));
  }

  @Override
  public void runForMultipleInputsOutputs(Object[] inputs, Map<Integer, Object> outputs) {
    checkArguments(inputs != null && inputs.length > 0, outputs);
    List<Graph.Argument> given = new ArrayList<>(inputs.length);
    for (int i = 0; i < inputs.length; ++i) {
      given.add(new Graph.Argument(portAt(main.inputs, i, "input"), inputs[i]));
    }
    List<Graph.Argument> targets = new ArrayList<>(outputs.size());
    for (Map.Entry<Integer, Object> entry : outputs.entrySet()) {
      if (entry.getValue() != null) {
        targets.add(
            new Graph.Argument(portAt(main.outputs, entry.getKey(), "output"), entry.getValue()));
      }
    }
    runGraph(main, given, targets);
  }

  @Override
  public void runSignature(Map<String, Object> inputs, Map<String, Object> outputs) {
    runSignature(inputs, outputs, null);
  }

  @Override
  public void runSignature(Map<String, Object> inputs, Map<String, Object> outputs, String key) {
    Signature signature = signature(key);
    checkArguments(inputs != null && !inputs.isEmpty(), outputs);
    runGraph(signature.graph, Signature.match(signature.inputs, inputs),
        Signature.match(signature.outputs, outputs));
  }

  @Override
  public void allocateTensors() {
    long address = handle.enter();
    try {
      main.allocate(address);
    } finally {
      handle.leave();
    }
  }

  @Override
  public void resizeInput(int position, int[] shape) {
    resizeInput(position, shape, false);
  }

  @Override
  public void resizeInput(int position, int[] shape, boolean strict) {
    Port input = portAt(main.inputs, position, "input");
    int[] copy = shape.clone();
    long address = handle.enter();
    try {
      main.resize(address, input, copy, strict);
    } finally {
      handle.leave();
    }
  }

  /** Puts all state, resource variables included, back as it was before the first run. */
  public void resetVariableTensors() {
    long address = handle.enter();
    try {
      Native.resetVariables(address);
    } finally {
      handle.leave();
    }
  }

  /**
   * While this is set, runs stop and throw IllegalArgumentException. Any thread may call it. It
   * throws IllegalStateException unless the options made the interpreter cancellable.
   */
  public void setCancelled(boolean cancelled) {
    if (!isCancellable) {
      throw new IllegalStateException("to cancel runs, call setCancellable(true) on the options");
    }
    handle.setCancelled(cancelled);
  }

  @Override
  public int getInputTensorCount() {
    handle.checkOpen();
    return main.inputs.length;
  }

  @Override
  public int getOutputTensorCount() {
    handle.checkOpen();
    return main.outputs.length;
  }

  @Override
  public int getInputIndex(String name) {
    return positionOf(main.inputs, name, "input");
  }

  @Override
  public int getOutputIndex(String name) {
    return positionOf(main.outputs, name, "output");
  }

  @Override
  public Tensor getInputTensor(int position) {
    return portAt(main.inputs, position, "input");
  }

  @Override
  public Tensor getOutputTensor(int position) {
    return portAt(main.outputs, position, "output");
  }

  @Override
  public String[] getSignatureKeys() {
    handle.checkOpen();
    return signatures.keySet().toArray(new String[0]);
  }

  @Override
  public String[] getSignatureInputs(String key) {
    return signature(key).inputs.keySet().toArray(new String[0]);
  }

  @Override
  public String[] getSignatureOutputs(String key) {
    return signature(key).outputs.keySet().toArray(new String[0]);
  }

  @Override
  public Tensor getInputTensorFromSignature(String name, String key) {
    return Signature.find(signature(key).inputs, name);
  }

  @Override
  public Tensor getOutputTensorFromSignature(String name, String key) {
    return Signature.find(signature(key).outputs, name);
  }

  @Override
  public Long getLastNativeInferenceDurationNanoseconds() {
    handle.checkOpen();
    return lastDuration;
  }

  @Override
  public void close() {
    handle.close();
  }

  private void runGraph(Graph graph, List<Graph.Argument> given, List<Graph.Argument> targets) {
    long address = handle.enter();
    try {
      lastDuration = null;
      lastDuration = graph.run(address, given, targets);
    } finally {
      handle.leave();
    }
  }

  private void readSignatures(long address) {
    Map<Integer, Graph> graphs = new HashMap<>(Collections.singletonMap(0, main));
    int[] numbers = Native.signatureGraphs(address);
    for (int i = 0; i < numbers.length; ++i) {
      if (!graphs.containsKey(numbers[i])) {
        graphs.put(numbers[i], new Graph(handle, address, numbers[i]));
      }
      String key = Native.text(Native.signatureKey(address, i));
      signatures.put(key, new Signature(address, i, graphs.get(numbers[i])));
    }
  }

  private Signature signature(String key) {
    handle.checkOpen();
    if (key == null && signatures.size() == 1) {
      return signatures.values().iterator().next();
    }
    if (!signatures.containsKey(key)) {
      throw new IllegalArgumentException(
          "the signature key is " + key + "; the model has " + signatures.keySet());
    }
    return signatures.get(key);
  }

  private Port portAt(Port[] ports, int position, String kind) {
    handle.checkOpen();
    if (position < 0 || position >= ports.length) {
      throw new IllegalArgumentException("there is no " + kind + " " + position + ": the model has "
          + ports.length + ", numbered from 0");
    }
    return ports[position];
  }

  private int positionOf(Port[] ports, String name, String kind) {
    handle.checkOpen();
    List<String> names = new ArrayList<>();
    for (Port port : ports) {
      names.add(port.name());
    }
    if (!names.contains(name)) {
      throw new IllegalArgumentException(
          "the model has no " + kind + " called \"" + name + "\"; it has " + names);
    }
    return names.indexOf(name);
  }

  private void checkArguments(boolean hasInputs, Map<?, ?> outputs) {
    handle.checkOpen();
    if (!hasInputs || outputs == null) {
      throw new IllegalArgumentException("a run needs inputs, and a map for the outputs");
    }
  }

  private static ByteBuffer checkDirect(ByteBuffer model) {
    if (model == null || !model.isDirect()) {
      throw new IllegalArgumentException("a model's buffer must be direct, or mapped from a file");
    }
    return model;
  }

  /** Null if no delegate is given. */
  private static GpuDelegateFactory.Options gpuOptions(Options options) {
    List<Delegate> delegates = new ArrayList<>(options.getDelegates());
    for (DelegateFactory factory : options.getDelegateFactories()) {
      delegates.add(factory.create(RuntimeFlavor.APPLICATION));
    }
    GpuDelegateFactory.Options found = null;
    for (Delegate delegate : delegates) {
      if (!(delegate instanceof GpuDelegate)) {
        throw new IllegalArgumentException(
            "Ferrule cannot use the delegate " + delegate + "; its only one is GpuDelegate");
      }
      found = ((GpuDelegate) delegate).options();
    }
    return found;
  }
}
