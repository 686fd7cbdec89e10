package ferrule.lite;

/** Runs a model on the GPU, through Vulkan. Operators that the GPU lacks run on the processor. */
public class GpuDelegate implements Delegate {
  /** The same as {@link GpuDelegateFactory.Options}. */
  public static class Options extends GpuDelegateFactory.Options {
    public Options() {}
  }

  private volatile GpuDelegateFactory.Options options;

  public GpuDelegate() {
    this(new Options());
  }

  public GpuDelegate(GpuDelegateFactory.Options options) {
    this.options =
        new Options()
            .setPrecisionLossAllowed(options.isPrecisionLossAllowed())
            .setSerializationParams(options.getSerializationDir(), options.getModelToken());
  }

  @Override
  public long getNativeHandle() {
    return options == null ? 0 : 1;
  }

  /** Interpreters that already use it go on working. */
  @Override
  public void close() {
    options = null;
  }

  GpuDelegateFactory.Options options() {
    GpuDelegateFactory.Options present = options;
    if (present == null) {
      throw new IllegalArgumentException("the GpuDelegate is closed");
    }
    return present;
  }
}
