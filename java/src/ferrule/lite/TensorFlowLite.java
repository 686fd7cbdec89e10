package ferrule.lite;

/** Versions, under the name that LiteRT has for them. */
public final class TensorFlowLite {
  private TensorFlowLite() {}

  /** Loads the native library now, and not on first use. */
  public static void init() {
    Native.version();
  }

  /** The release of TensorFlow Lite whose API this follows, and after a plus sign Ferrule's. */
  public static String runtimeVersion() {
    return Native.text(Native.version());
  }

  /** That of the .tflite format. */
  public static String schemaVersion() {
    return "3";
  }
}
