package ferrule.lite;

import java.io.Closeable;

/** Chooses where a model runs. Ferrule's only one is {@link GpuDelegate}. */
public interface Delegate extends Closeable {
  /** Not 0 while it is open. Ferrule never takes it for an address. */
  long getNativeHandle();

  @Override
  default void close() {}
}
