package ferrule.lite;

import java.nio.Buffer;
import java.nio.BufferOverflowException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.ReadOnlyBufferException;
import java.util.Arrays;

/**
 * An input or an output of a graph.
 *
 * <p>Java owns all memory that it can see, so no view outlives what it shows. A method that takes
 * an {@code address} is called between {@link Handle#enter} and {@link Handle#leave}.
 */
final class Port implements Tensor {
  /** Up to here a copy takes no longer than changing what the engine is bound to. */
  private static final int MOST_COPIED_BYTES = 16 << 10;

  private final Handle handle;
  private final int graph;
  private final int index;
  private final boolean isInput;
  private final String name;
  private final int[] signature;
  private final int[] facts;

  private volatile int[] shape;
  private volatile long bytes;
  private boolean isDynamic;
  private boolean hasValue;
  private boolean hasFailed;
  private boolean isViewed;
  private ByteBuffer storage;
  /** The start of {@link #storage}, as long as the tensor. */
  private ByteBuffer own;
  /** What runs use for this tensor, kept from the garbage collector. */
  private Buffer lent;
  private long lentOffset;

  Port(Handle handle, long address, int graph, int index, boolean isInput) {
    this.handle = handle;
    this.graph = graph;
    this.index = index;
    this.isInput = isInput;
    name = Native.text(Native.tensorName(address, graph, index));
    signature = Native.shapeSignature(address, graph, index);
    facts = Native.tensorFacts(address, graph, index);
    readShape(address);
  }

  @Override
  public DataType dataType() {
    DataType type = DataType.fromFile(facts[Native.FILE_TYPE]);
    if (type == null) {
      throw refusal("has a type that DataType lacks; give its bytes in a ByteBuffer");
    }
    return type;
  }

  @Override
  public int numDimensions() {
    return shape.length;
  }

  @Override
  public int numElements() {
    return TensorBuffer.computeFlatSize(shape);
  }

  @Override
  public int numBytes() {
    checkOpen();

    if (bytes > Integer.MAX_VALUE) {
      throw refusal("has " + bytes + " bytes, more than a buffer can hold");
    }
    return (int) bytes;
  }

  @Override
  public int[] shape() {
    return shape.clone();
  }

  @Override
  public int[] shapeSignature() {
    return signature.length > 0 ? signature.clone() : shape();
  }

  @Override
  public int index() {
    checkOpen();
    return index;
  }

  @Override
  public String name() {
    checkOpen();
    return name;
  }

  @Override
  public QuantizationParams quantizationParams() {
    return new QuantizationParams(
        Float.intBitsToFloat(facts[Native.SCALE_BITS]), facts[Native.ZERO_POINT]);
  }

  @Override
  public ByteBuffer asReadOnlyBuffer() {
    checkOpen();
    long address = handle.enter();
    try {
      if (hasFailed) {
        throw new IllegalStateException("\"" + name + "\" has no value: the last run failed");
      }
      if (hasValue && !isViewed) {
        checkNotInCallersBuffer("read it there, or take the view before the run");
        fetch(address);
      }
      isViewed = true;
      return own().asReadOnlyBuffer().order(ByteOrder.nativeOrder());
    } finally {
      handle.leave();
    }
  }

  /** Returns whether the shape has changed. */
  boolean resize(long address, int[] dimensions, boolean strict) {
    if (Arrays.equals(dimensions, shape)) {
      return false;
    }
    Native.resize(address, graph, index, dimensions, strict);
    readShape(address);
    lent = null;
    return true;
  }

  /** Takes the shape of an array or a number. Returns whether that has changed it. */
  boolean resizeFor(long address, Object value) {
    if (value == null) {
      throw refusal("was given null");
    }
    checkType(value);
    return !(value instanceof Buffer) && resize(address, Values.shapeOf(value), false);
  }

  void followAllocation(long address) {
    readShape(address);
    isDynamic = Native.tensorFacts(address, graph, index)[Native.IS_DYNAMIC] != 0;
    Buffer before = lent;
    lent = null;
    if (isInput && before != null) {
      lend(address, before, lentOffset);
    }
  }

  /** Sets an input, whose type has been checked. */
  void give(long address, Object value) {
    if (!(value instanceof Buffer)) {
      Values.read(value, shape, own());
      lend(address, own, 0);
      return;
    }
    Buffer buffer = (Buffer) value;
    long width = Values.widthOf(buffer);
    boolean isWhole = buffer.capacity() * width == numBytes();
    int start = isWhole ? 0 : buffer.position();
    if (!isWhole && (buffer.limit() - start) * width != numBytes()) {
      throw refusal("has " + numBytes() + " bytes, and the buffer " + buffer.capacity() * width);
    }
    if (isWorthLending(buffer)) {
      lend(address, buffer, start * width);
    } else {
      Values.read(buffer, start, own(), facts[Native.WORD_SIZE]);
      lend(address, own, 0);
    }
  }

  /** Before a run: checks what can be known of an output's target, which may be null. */
  void expect(long address, Object target) {
    if (target != null) {
      checkType(target);
    }
    if (target != null && !isDynamic) {
      checkRoom(target);
    }
    if (isInput) {
      return;
    }
    if (!isDynamic && target instanceof Buffer && isWorthLending((Buffer) target)) {
      lend(address, (Buffer) target, offsetIn((Buffer) target));
    } else if (lent != null) {
      lend(address, null, 0);
    }
  }

  /** For an input that a run was not given. */
  void keepValue() {
    checkNotInCallersBuffer("give it to each run");
  }

  /** The caller may have changed its buffer since. */
  private void checkNotInCallersBuffer(String remedy) {
    if (lent != null && lent != own) {
      throw new IllegalStateException(
          "the last run used your direct buffer for \"" + name + "\", without a copy; " + remedy);
    }
  }

  /** With {@code startsRun}, an output counts as failed until {@link #followRun}. */
  void forgetValue(boolean startsRun) {
    hasValue = false;
    hasFailed = startsRun && !isInput;
  }

  void followRun(long address) {
    if (isDynamic) {
      readShape(address);
    }
    hasValue = !isInput || lent != null;
    hasFailed = false;
    if (hasValue && isViewed) {
      fetch(address);
    }
  }

  /** Copies an output to its target, unless the run wrote it there. */
  void deliver(long address, Object target) {
    checkRoom(target);
    if (!(target instanceof Buffer)) {
      Values.write(fetch(address), shape, target);
      return;
    }
    Buffer buffer = (Buffer) target;
    if (Values.isNative(buffer, facts[Native.WORD_SIZE])) {
      Native.copy(address, graph, index, buffer, offsetIn(buffer), numBytes());
    } else {
      Values.write(fetch(address), buffer, facts[Native.WORD_SIZE]);
    }
    buffer.position(buffer.position() + numBytes() / Values.widthOf(buffer));
  }

  private void readShape(long address) {
    int[] dimensions = Native.shape(address, graph, index);
    long size = facts[Native.ELEMENT_SIZE];
    for (int dimension : dimensions) {
      size *= Math.max(dimension, 0);
    }
    bytes = size;
    shape = dimensions;
  }

  /** The offset of its position, checked here since another thread may have moved that. */
  private long offsetIn(Buffer buffer) {
    long width = Values.widthOf(buffer);
    long offset = buffer.position() * width;
    if (offset + numBytes() > buffer.limit() * width) {
      throw new BufferOverflowException();
    }
    return offset;
  }

  private boolean isWorthLending(Buffer buffer) {
    return numBytes() > MOST_COPIED_BYTES && Values.isNative(buffer, facts[Native.WORD_SIZE]);
  }

  private void lend(long address, Buffer buffer, long offset) {
    if (buffer != lent || offset != lentOffset) {
      Native.lend(address, graph, index, buffer, offset, numBytes());
      lent = buffer;
      lentOffset = offset;
    }
  }

  private ByteBuffer fetch(long address) {
    Native.copy(address, graph, index, own(), 0, numBytes());
    return own;
  }

  private ByteBuffer own() {
    int size = numBytes();
    if (own != null && own.capacity() == size) {
      return own;
    }
    if (storage == null || storage.capacity() < size) {
      storage = ByteBuffer.allocateDirect(size);
    }
    storage.limit(size);
    own = storage.slice().order(ByteOrder.nativeOrder());
    return own;
  }

  private void checkType(Object value) {
    if (value instanceof ByteBuffer) {
      return;
    }
    DataType given = Values.typeOf(value);
    if (given != dataType() && !(given == DataType.UINT8 && dataType() == DataType.INT8)) {
      throw refusal("is " + dataType() + ", and was given " + value.getClass().getSimpleName());
    }
  }

  private void checkRoom(Object target) {
    if (target instanceof Buffer) {
      Buffer buffer = (Buffer) target;
      long capacity = (long) buffer.capacity() * Values.widthOf(buffer);
      if (capacity < numBytes()) {
        throw refusal("has " + numBytes() + " bytes, and the buffer only " + capacity);
      }
      if (buffer.isReadOnly()) {
        throw new ReadOnlyBufferException();
      }
      offsetIn(buffer);
    } else if (!target.getClass().isArray()) {
      throw refusal("cannot be written to a number; give a buffer");
    } else if (!fits(Values.shapeOf(target))) {
      throw refusal("has the shape " + Arrays.toString(shape) + ", and the array "
          + Arrays.toString(Values.shapeOf(target)));
    }
  }

  /** An array has no lengths past an empty axis. */
  private boolean fits(int[] lengths) {
    for (int axis = 0; lengths.length == shape.length && axis < shape.length; ++axis) {
      if (lengths[axis] != shape[axis] || shape[axis] == 0) {
        return lengths[axis] == shape[axis];
      }
    }
    return lengths.length == shape.length;
  }

  private void checkOpen() {
    if (handle.isClosed()) {
      throw refusal("belongs to an interpreter that is closed");
    }
  }

  private IllegalArgumentException refusal(String reason) {
    return new IllegalArgumentException("the tensor \"" + name + "\" " + reason);
  }
}
