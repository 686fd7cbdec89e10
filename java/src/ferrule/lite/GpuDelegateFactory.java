package ferrule.lite;

/** Makes a {@link GpuDelegate} for each interpreter. */
public class GpuDelegateFactory implements DelegateFactory {
  /** How a GPU runs a model. */
  public static class Options {
    public static final int INFERENCE_PREFERENCE_FAST_SINGLE_ANSWER = 0;
    public static final int INFERENCE_PREFERENCE_SUSTAINED_SPEED = 1;

    /** LiteRT's GPU interfaces. Ferrule uses Vulkan, whichever is named. */
    public enum GpuBackend { UNSET, OPENCL, OPENGL }

    private boolean allowsPrecisionLoss;
    private boolean allowsQuantizedModels = true;
    private int preference = INFERENCE_PREFERENCE_FAST_SINGLE_ANSWER;
    private GpuBackend backend = GpuBackend.UNSET;
    private String folder;
    private String token;

    public Options() {}

    /** Lets a GPU that can store tensors as float16 do so. Unlike LiteRT's, it starts as false. */
    public Options setPrecisionLossAllowed(boolean allow) {
      allowsPrecisionLoss = allow;
      return this;
    }

    public boolean isPrecisionLossAllowed() {
      return allowsPrecisionLoss;
    }

    /** Keeps compiled pipelines in a folder between starts. They need no token. */
    public Options setSerializationParams(String serializationDir, String modelToken) {
      folder = serializationDir;
      token = modelToken;
      return this;
    }

    public String getSerializationDir() {
      return folder;
    }

    public String getModelToken() {
      return token;
    }

    /** Has no effect: a quantized model gives the same bits on the GPU. */
    public Options setQuantizedModelsAllowed(boolean allow) {
      allowsQuantizedModels = allow;
      return this;
    }

    public boolean areQuantizedModelsAllowed() {
      return allowsQuantizedModels;
    }

    /** Has no effect. */
    public Options setInferencePreference(int value) {
      preference = value;
      return this;
    }

    public int getInferencePreference() {
      return preference;
    }

    /** Has no effect. */
    public Options setForceBackend(GpuBackend value) {
      backend = value;
      return this;
    }

    public GpuBackend getForceBackend() {
      return backend;
    }

    /** Empty if there is none. */
    String cacheFolder() {
      return folder == null ? "" : folder;
    }
  }

  private final Options options;

  public GpuDelegateFactory() {
    this(new Options());
  }

  public GpuDelegateFactory(Options options) {
    this.options = options;
  }

  @Override
  public Delegate create(RuntimeFlavor flavor) {
    return new GpuDelegate(options);
  }
}
