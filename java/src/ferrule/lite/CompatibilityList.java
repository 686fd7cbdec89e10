package ferrule.lite;

import java.io.Closeable;

/** Says whether a {@link GpuDelegate} is worth using here. */
public class CompatibilityList implements Closeable {
  public CompatibilityList() {}

  /** Whether Vulkan has a GPU that the processor does not emulate. */
  public boolean isDelegateSupportedOnThisDevice() {
    return Native.hasRealGpu();
  }

  public GpuDelegate.Options getBestOptionsForThisDevice() {
    return new GpuDelegate.Options();
  }

  @Override
  public void close() {}
}
