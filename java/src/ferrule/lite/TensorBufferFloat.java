package ferrule.lite;

import java.util.Objects;

/** A {@link TensorBuffer} of FLOAT32. */
public final class TensorBufferFloat extends TensorBuffer {
  TensorBufferFloat() {}

  TensorBufferFloat(int[] shape) {
    super(shape);
  }

  @Override
  public DataType getDataType() {
    return DataType.FLOAT32;
  }

  @Override
  public float[] getFloatArray() {
    float[] values = new float[flatSize];
    rewound().asFloatBuffer().get(values);
    return values;
  }

  @Override
  public float getFloatValue(int position) {
    return buffer.getFloat(offsetOf(position));
  }

  @Override
  public void loadArray(float[] values, int[] newShape) {
    Objects.requireNonNull(values, "the array to load is null");
    prepareLoad(values.length, newShape).asFloatBuffer().put(values);
  }
}
