package ferrule.lite;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.Objects;

/**
 * A ByteBuffer with a shape and a type, FLOAT32 or UINT8, as in TensorFlow Lite Support.
 *
 * <p>A fixed one keeps its shape, and a dynamic one takes that of whatever is loaded. Values that
 * are loaded into bytes lose their fractions, and saturate at 0 and 255.
 */
public abstract class TensorBuffer {
  protected final boolean isDynamic;
  protected ByteBuffer buffer;
  protected int[] shape;
  protected int flatSize = -1;

  /** Fixed, and filled with zeros. */
  protected TensorBuffer(int[] shape) {
    isDynamic = false;
    allocate(shape);
  }

  /** Dynamic, and empty. */
  protected TensorBuffer() {
    isDynamic = true;
    allocate(new int[] {0});
  }

  /** A buffer of zeros. An empty shape is a scalar's. */
  public static TensorBuffer createFixedSize(int[] shape, DataType dataType) {
    return isFloat(dataType) ? new TensorBufferFloat(shape) : new TensorBufferUint8(shape);
  }

  /** An empty buffer, of shape [0]. */
  public static TensorBuffer createDynamic(DataType dataType) {
    return isFloat(dataType) ? new TensorBufferFloat() : new TensorBufferUint8();
  }

  /** A copy in another type, which is fixed if {@code source} is. */
  public static TensorBuffer createFrom(TensorBuffer source, DataType dataType) {
    Objects.requireNonNull(source, "the buffer to copy is null");
    TensorBuffer copy =
        source.isDynamic ? createDynamic(dataType) : createFixedSize(source.shape, dataType);
    copy.loadArray(source.getFloatArray(), source.shape);
    return copy;
  }

  public abstract DataType getDataType();

  /** The bytes of one element. */
  public int getTypeSize() {
    return getDataType().byteSize();
  }

  public boolean isDynamic() {
    return isDynamic;
  }

  /** The memory itself, to give to an {@link Interpreter}. */
  public ByteBuffer getBuffer() {
    return buffer;
  }

  /** Throws IllegalStateException if the limit of the ByteBuffer no longer fits the shape. */
  public int[] getShape() {
    checkUnchanged();
    return shape.clone();
  }

  /** The number of elements. It throws as {@link #getShape} does. */
  public int getFlatSize() {
    checkUnchanged();
    return flatSize;
  }

  /** A copy of the values. It rewinds the ByteBuffer, and throws as {@link #getShape} does. */
  public abstract float[] getFloatArray();

  /** The same, with the values rounded toward zero. */
  public int[] getIntArray() {
    float[] values = getFloatArray();
    int[] whole = new int[values.length];
    for (int i = 0; i < values.length; ++i) {
      whole[i] = (int) values[i];
    }
    return whole;
  }

  /** The value at a position in row-major order. */
  public abstract float getFloatValue(int position);

  /** The same, rounded toward zero. */
  public int getIntValue(int position) {
    return (int) getFloatValue(position);
  }

  /**
   * Copies values in. They go to the ByteBuffer that it has, and so to whatever shares that, unless
   * the buffer is read-only or their number is new.
   */
  public abstract void loadArray(float[] values, int[] newShape);

  public void loadArray(int[] values, int[] newShape) {
    Objects.requireNonNull(values, "the array to load is null");
    float[] real = new float[values.length];
    for (int i = 0; i < values.length; ++i) {
      real[i] = values[i];
    }
    loadArray(real, newShape);
  }

  /** Keeps the shape. */
  public void loadArray(float[] values) {
    loadArray(values, shape);
  }

  /** Keeps the shape. */
  public void loadArray(int[] values) {
    loadArray(values, shape);
  }

  /** Uses {@code source} up to its limit, in its own byte order and without a copy. */
  public void loadBuffer(ByteBuffer source, int[] newShape) {
    Objects.requireNonNull(source, "the buffer to load is null");
    int count = checkShape(newShape);
    if (source.limit() != (long) count * getTypeSize()) {
      throw new IllegalArgumentException("the shape " + Arrays.toString(newShape) + " takes "
          + (long) count * getTypeSize() + " bytes, and the buffer has " + source.limit());
    }
    source.rewind();
    buffer = source;
    shape = newShape.clone();
    flatSize = count;
  }

  /** Keeps the shape. */
  public void loadBuffer(ByteBuffer source) {
    loadBuffer(source, shape);
  }

  /** Throws IllegalArgumentException at a negative dimension, or more elements than an int. */
  protected static int computeFlatSize(int[] shape) {
    Objects.requireNonNull(shape, "the shape is null");
    long count = 1;
    for (int dimension : shape) {
      if (dimension < 0) {
        throw new IllegalArgumentException(Arrays.toString(shape) + " has a negative dimension");
      }
      count = Math.min(count * dimension, Integer.MAX_VALUE + 1L);
    }
    if (count > Integer.MAX_VALUE) {
      throw new IllegalArgumentException(Arrays.toString(shape) + " has too many elements");
    }
    return (int) count;
  }

  /** A fixed buffer takes only the shape that it has. */
  protected void resize(int[] newShape) {
    checkShape(newShape);
    allocate(newShape);
  }

  /** Makes room for {@code count} values of a shape, and gives the memory, rewound. */
  final ByteBuffer prepareLoad(int count, int[] newShape) {
    if (count != computeFlatSize(newShape)) {
      throw new IllegalArgumentException(
          count + " values do not fill the shape " + Arrays.toString(newShape));
    }
    resize(newShape);
    if (buffer.isReadOnly()) {
      buffer = ByteBuffer.allocateDirect(count * getTypeSize()).order(buffer.order());
    }
    return rewound();
  }

  final ByteBuffer rewound() {
    checkUnchanged();
    buffer.rewind();
    return buffer;
  }

  /** The offset in bytes of a position in row-major order. */
  final int offsetOf(int position) {
    if (position < 0 || position >= flatSize) {
      throw new IndexOutOfBoundsException("there is no element " + position + " of " + flatSize);
    }
    return position * getTypeSize();
  }

  private static boolean isFloat(DataType type) {
    if (Objects.requireNonNull(type) != DataType.FLOAT32 && type != DataType.UINT8) {
      // Support throws this type.
      throw new AssertionError("a TensorBuffer holds FLOAT32 or UINT8, not " + type);
    }
    return type == DataType.FLOAT32;
  }

  private int checkShape(int[] newShape) {
    int count = computeFlatSize(newShape);
    if (!isDynamic && !Arrays.equals(newShape, shape)) {
      throw new IllegalArgumentException("the buffer's shape is fixed as " + Arrays.toString(shape)
          + ", and was given " + Arrays.toString(newShape));
    }
    return count;
  }

  private void allocate(int[] newShape) {
    int count = computeFlatSize(newShape);
    if (count > Integer.MAX_VALUE / getTypeSize()) {
      throw new IllegalArgumentException(Arrays.toString(newShape) + " takes over 2 GiB");
    }
    if (count != flatSize) {
      buffer = ByteBuffer.allocateDirect(count * getTypeSize()).order(ByteOrder.nativeOrder());
    }
    shape = newShape.clone();
    flatSize = count;
  }

  private void checkUnchanged() {
    if (buffer.limit() != flatSize * getTypeSize()) {
      throw new IllegalStateException("the ByteBuffer was changed: its limit is " + buffer.limit()
          + ", and the shape " + Arrays.toString(shape) + " takes " + flatSize * getTypeSize());
    }
  }
}
