package ferrule.lite;

import java.nio.ByteBuffer;
import java.util.Objects;

/** A {@link TensorBuffer} of UINT8. */
public final class TensorBufferUint8 extends TensorBuffer {
  TensorBufferUint8() {}

  TensorBufferUint8(int[] shape) {
    super(shape);
  }

  @Override
  public DataType getDataType() {
    return DataType.UINT8;
  }

  @Override
  public float[] getFloatArray() {
    ByteBuffer bytes = rewound();
    float[] values = new float[flatSize];
    for (int i = 0; i < values.length; ++i) {
      values[i] = bytes.get(i) & 0xff;
    }
    return values;
  }

  @Override
  public float getFloatValue(int position) {
    return buffer.get(offsetOf(position)) & 0xff;
  }

  @Override
  public void loadArray(float[] values, int[] newShape) {
    Objects.requireNonNull(values, "the array to load is null");
    ByteBuffer bytes = prepareLoad(values.length, newShape);
    for (int i = 0; i < values.length; ++i) {
      bytes.put(i, (byte) Math.max(0, Math.min(255, (int) values[i])));
    }
  }
}
