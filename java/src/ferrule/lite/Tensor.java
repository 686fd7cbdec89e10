package ferrule.lite;

import java.nio.ByteBuffer;

/** An input or an output of an {@link Interpreter}. It follows resizes and runs. */
public interface Tensor {
  /** A real value is {@code scale * (stored - zeroPoint)}. Both are 0 without a single scale. */
  class QuantizationParams {
    private final float scale;
    private final int zeroPoint;

    public QuantizationParams(float scale, int zeroPoint) {
      this.scale = scale;
      this.zeroPoint = zeroPoint;
    }

    public float getScale() {
      return scale;
    }

    public int getZeroPoint() {
      return zeroPoint;
    }
  }

  DataType dataType();

  int numDimensions();

  int numElements();

  int numBytes();

  int[] shape();

  /** The shape, with -1 for each dimension that the file leaves free. */
  int[] shapeSignature();

  /** Its number in the file. */
  int index();

  String name();

  QuantizationParams quantizationParams();

  /**
   * A view of its bytes, in the native order. Each run updates the view, until the tensor's size
   * changes. It stays safe to read after that, and after the interpreter is closed.
   */
  ByteBuffer asReadOnlyBuffer();
}
