package ferrule.lite;

import java.lang.reflect.Array;
import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.nio.LongBuffer;
import java.nio.ShortBuffer;

/**
 * Moves the values of Java's arrays, buffers and boxed numbers to and from the bytes of a tensor,
 * which are in the native order.
 */
final class Values {
  private Values() {}

  /** UINT8 stands for either kind of byte. A ByteBuffer has no type. */
  static DataType typeOf(Object value) {
    Class<?> type = value.getClass();
    while (type.isArray()) {
      type = type.getComponentType();
    }
    if (type == float.class || value instanceof Float || value instanceof FloatBuffer) {
      return DataType.FLOAT32;
    } else if (type == int.class || value instanceof Integer || value instanceof IntBuffer) {
      return DataType.INT32;
    } else if (type == long.class || value instanceof Long || value instanceof LongBuffer) {
      return DataType.INT64;
    } else if (type == short.class || value instanceof Short || value instanceof ShortBuffer) {
      return DataType.INT16;
    } else if (type == byte.class || value instanceof Byte) {
      return DataType.UINT8;
    } else if (type == boolean.class || value instanceof Boolean) {
      return DataType.BOOL;
    }
    throw new IllegalArgumentException(value.getClass().getSimpleName()
        + " cannot hold a tensor; give an array of primitives, or a buffer");
  }

  /** The lengths of an array's first rows. It takes a copy to find a row that differs. */
  static int[] shapeOf(Object value) {
    int rank = 0;
    for (Class<?> type = value.getClass(); type.isArray(); type = type.getComponentType()) {
      ++rank;
    }
    int[] shape = new int[rank];
    Object row = value;
    for (int axis = 0; axis < rank; ++axis) {
      shape[axis] = row == null ? 0 : Array.getLength(row);
      row = axis + 1 < rank && shape[axis] > 0 ? ((Object[]) row)[0] : null;
    }
    return shape;
  }

  /** The bytes of one of the buffer's own elements. */
  static int widthOf(Buffer buffer) {
    return buffer instanceof ByteBuffer ? 1 : typeOf(buffer).byteSize();
  }

  /** Whether native code can use its memory as it is, for values of {@code wordSize} bytes. */
  static boolean isNative(Buffer buffer, int wordSize) {
    return buffer.isDirect() && (wordSize == 1 || orderOf(buffer) == ByteOrder.nativeOrder());
  }

  /** Copies elements of {@code from} until {@code tensor} is full, and leaves both as they are. */
  static void read(Buffer from, int start, ByteBuffer tensor, int wordSize) {
    Buffer source = duplicate(from);
    source.clear();
    source.position(start).limit(start + tensor.capacity() / widthOf(from));
    put(words(source, wordSize), viewLike(from, tensor, wordSize));
  }

  /** Copies a tensor to the position of {@code to}, which it leaves as it is. */
  static void write(ByteBuffer tensor, Buffer to, int wordSize) {
    put(viewLike(to, tensor, wordSize), words(duplicate(to), wordSize));
  }

  /** Copies an array or a boxed number that has this shape. */
  static void read(Object value, int[] shape, ByteBuffer tensor) {
    Buffer to = view(tensor, typeOf(value));
    if (shape.length > 0) {
      copyRows(value, shape, 0, to, true);
      return;
    }
    Object single = Array.newInstance(primitiveOf(value), 1);
    Array.set(single, 0, value);
    readRow(single, to);
  }

  static void write(ByteBuffer tensor, int[] shape, Object array) {
    copyRows(array, shape, 0, view(tensor, typeOf(array)), false);
  }

  private static void copyRows(Object array, int[] shape, int axis, Buffer tensor, boolean reads) {
    if (array == null || Array.getLength(array) != shape[axis]) {
      throw new IllegalArgumentException("the array is ragged: not all of its rows on axis " + axis
          + " have length " + shape[axis]);
    }
    if (axis + 1 < shape.length) {
      for (Object row : (Object[]) array) {
        copyRows(row, shape, axis + 1, tensor, reads);
      }
    } else if (reads) {
      readRow(array, tensor);
    } else {
      writeRow(tensor, array);
    }
  }

  private static void readRow(Object row, Buffer tensor) {
    if (row instanceof float[]) {
      ((FloatBuffer) tensor).put((float[]) row);
    } else if (row instanceof byte[]) {
      ((ByteBuffer) tensor).put((byte[]) row);
    } else if (row instanceof int[]) {
      ((IntBuffer) tensor).put((int[]) row);
    } else if (row instanceof long[]) {
      ((LongBuffer) tensor).put((long[]) row);
    } else if (row instanceof short[]) {
      ((ShortBuffer) tensor).put((short[]) row);
    } else {
      for (boolean flag : (boolean[]) row) {
        ((ByteBuffer) tensor).put((byte) (flag ? 1 : 0));
      }
    }
  }

  private static void writeRow(Buffer tensor, Object row) {
    if (row instanceof float[]) {
      ((FloatBuffer) tensor).get((float[]) row);
    } else if (row instanceof byte[]) {
      ((ByteBuffer) tensor).get((byte[]) row);
    } else if (row instanceof int[]) {
      ((IntBuffer) tensor).get((int[]) row);
    } else if (row instanceof long[]) {
      ((LongBuffer) tensor).get((long[]) row);
    } else if (row instanceof short[]) {
      ((ShortBuffer) tensor).get((short[]) row);
    } else {
      boolean[] flags = (boolean[]) row;
      for (int i = 0; i < flags.length; ++i) {
        flags[i] = ((ByteBuffer) tensor).get() != 0;
      }
    }
  }

  private static Class<?> primitiveOf(Object boxed) {
    switch (typeOf(boxed)) {
      case FLOAT32:
        return float.class;
      case INT32:
        return int.class;
      case INT64:
        return long.class;
      case INT16:
        return short.class;
      case BOOL:
        return boolean.class;
      default:
        return byte.class;
    }
  }

  /** All of a tensor, as elements of this type. */
  private static Buffer view(ByteBuffer tensor, DataType type) {
    Buffer bytes = duplicate(tensor);
    return type == DataType.FLOAT32 ? ((ByteBuffer) bytes).asFloatBuffer()
                                    : words(bytes, type.byteSize());
  }

  private static Buffer viewLike(Buffer other, ByteBuffer tensor, int wordSize) {
    return other instanceof ByteBuffer ? words(duplicate(tensor), wordSize)
                                       : view(tensor, typeOf(other));
  }

  /** Bytes as whole numbers, which a copy puts in the byte order of their new place. */
  private static Buffer words(Buffer buffer, int wordSize) {
    if (!(buffer instanceof ByteBuffer) || wordSize < 2) {
      return buffer;
    }
    ByteBuffer bytes = (ByteBuffer) buffer;
    if (wordSize == 2) {
      return bytes.asShortBuffer();
    }
    return wordSize == 4 ? bytes.asIntBuffer() : bytes.asLongBuffer();
  }

  private static void put(Buffer from, Buffer to) {
    if (to instanceof ByteBuffer) {
      ((ByteBuffer) to).put((ByteBuffer) from);
    } else if (to instanceof FloatBuffer) {
      ((FloatBuffer) to).put((FloatBuffer) from);
    } else if (to instanceof IntBuffer) {
      ((IntBuffer) to).put((IntBuffer) from);
    } else if (to instanceof LongBuffer) {
      ((LongBuffer) to).put((LongBuffer) from);
    } else {
      ((ShortBuffer) to).put((ShortBuffer) from);
    }
  }

  /** Unlike ByteBuffer's own, it keeps the byte order. */
  private static Buffer duplicate(Buffer buffer) {
    if (buffer instanceof ByteBuffer) {
      return ((ByteBuffer) buffer).duplicate().order(orderOf(buffer));
    } else if (buffer instanceof FloatBuffer) {
      return ((FloatBuffer) buffer).duplicate();
    } else if (buffer instanceof IntBuffer) {
      return ((IntBuffer) buffer).duplicate();
    }
    return buffer instanceof LongBuffer ? ((LongBuffer) buffer).duplicate()
                                        : ((ShortBuffer) buffer).duplicate();
  }

  private static ByteOrder orderOf(Buffer buffer) {
    if (buffer instanceof ByteBuffer) {
      return ((ByteBuffer) buffer).order();
    } else if (buffer instanceof FloatBuffer) {
      return ((FloatBuffer) buffer).order();
    } else if (buffer instanceof IntBuffer) {
      return ((IntBuffer) buffer).order();
    }
    return buffer instanceof LongBuffer ? ((LongBuffer) buffer).order()
                                        : ((ShortBuffer) buffer).order();
  }
}
