package ferrule.lite;

import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Locale;

/**
 * The native library. What fails there throws IllegalArgumentException. It trusts its handles, and
 * the offsets and sizes, in bytes, that come with a buffer.
 */
final class Native {
  private static final String LIBRARY = "ferrule_jni";

  /** The positions in the result of {@link #tensorFacts}. */
  static final int FILE_TYPE = 0;
  static final int ELEMENT_SIZE = 1;
  /** The bytes that a change of byte order reverses: half of a complex number. */
  static final int WORD_SIZE = 2;
  static final int IS_DYNAMIC = 3;
  static final int SCALE_BITS = 4;
  static final int ZERO_POINT = 5;

  static {
    String system = System.getProperty("os.name") + "-" + System.getProperty("os.arch");
    String resource = system.toLowerCase(Locale.ROOT) + "/" + System.mapLibraryName(LIBRARY);
    try (InputStream packed = Native.class.getResourceAsStream(resource)) {
      if (packed == null) {
        // An Android app brings the library itself.
        System.loadLibrary(LIBRARY);
      } else {
        loadFrom(packed);
      }
    } catch (IOException e) {
      throw new UnsatisfiedLinkError("cannot unpack Ferrule's library into java.io.tmpdir: " + e);
    }
  }

  private Native() {}

  private static void loadFrom(InputStream packed) throws IOException {
    File file = File.createTempFile(LIBRARY, ".so");
    try {
      try (OutputStream out = new FileOutputStream(file)) {
        byte[] chunk = new byte[1 << 16];
        for (int size = packed.read(chunk); size >= 0; size = packed.read(chunk)) {
          out.write(chunk, 0, size);
        }
      }
      System.load(file.getAbsolutePath());
    } finally {
      file.delete();
    }
  }

  static String text(byte[] bytes) {
    return new String(bytes, StandardCharsets.UTF_8);
  }

  static byte[] bytes(String text) {
    return text.getBytes(StandardCharsets.UTF_8);
  }

  /** The library calls it. */
  static void fail(byte[] message) {
    throw new IllegalArgumentException(text(message));
  }

  static native long open(byte[] path, ByteBuffer content, int threads, byte[] gpuCache,
      boolean allowsFp16, boolean isCancellable);

  static native void close(long handle);

  static native byte[] version();

  static native boolean hasRealGpu();

  static native void setCancelled(long handle, boolean value);

  static native void resetVariables(long handle);

  static native int[] signatureGraphs(long handle);

  static native byte[] signatureKey(long handle, int signature);

  static native int[] signatureTensors(long handle, int signature, boolean outputs);

  static native byte[] portName(long handle, int signature, boolean outputs, int position);

  static native int[] graphTensors(long handle, int graph, boolean outputs);

  static native byte[] tensorName(long handle, int graph, int index);

  static native int[] tensorFacts(long handle, int graph, int index);

  static native int[] shape(long handle, int graph, int index);

  /** Empty unless a dimension is free. */
  static native int[] shapeSignature(long handle, int graph, int index);

  static native void resize(long handle, int graph, int index, int[] shape, boolean strict);

  /** Ends all loans, unless the graph is already allocated. */
  static native void allocate(long handle, int graph);

  static native void invoke(long handle, int graph);

  /** Makes runs use a direct buffer for a tensor. Null ends the loan. */
  static native void lend(long handle, int graph, int index, Buffer buffer, long offset, long size);

  /** Copies a tensor to a direct buffer, unless it is already there. */
  static native void copy(long handle, int graph, int index, Buffer buffer, long offset, long size);
}
