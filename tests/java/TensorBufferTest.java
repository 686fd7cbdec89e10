import static com.google.common.truth.Truth.assertThat;
import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertThrows;

import ferrule.lite.DataType;
import ferrule.lite.TensorBuffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import org.junit.Test;

public final class TensorBufferTest {
  private static final int[] PAIR = {2};

  private static TensorBuffer floats(float... values) {
    TensorBuffer buffer = TensorBuffer.createDynamic(DataType.FLOAT32);
    buffer.loadArray(values, new int[] {values.length});
    return buffer;
  }

  @Test
  public void aFixedBufferKeepsItsShapeAndADynamicOneFollows() {
    TensorBuffer fixed = TensorBuffer.createFixedSize(new int[] {1, 2}, DataType.UINT8);
    assertArrayEquals(new int[2], fixed.getIntArray());
    assertThrows(IllegalArgumentException.class, () -> fixed.loadArray(new int[2], PAIR));
    assertThrows(IllegalArgumentException.class, () -> fixed.loadArray(new int[3]));
    TensorBuffer dynamic = TensorBuffer.createDynamic(DataType.FLOAT32);
    assertThat(dynamic.getFlatSize()).isEqualTo(0);
    dynamic.loadArray(new int[] {7}, new int[0]);
    assertThat(dynamic.getFloatValue(0)).isEqualTo(7f);
  }

  @Test
  public void bytesSaturateAndLoseTheirFractions() {
    TensorBuffer source = floats(-3, 1.9f, 254.9f, 1e20f, Float.NaN);
    TensorBuffer bytes = TensorBuffer.createFrom(source, DataType.UINT8);
    assertArrayEquals(new int[] {0, 1, 254, 255, 0}, bytes.getIntArray());
    assertThat(bytes.isDynamic()).isTrue();
    bytes.loadArray(new int[] {Integer.MIN_VALUE, 256}, PAIR);
    assertArrayEquals(new float[] {0, 255}, bytes.getFloatArray(), 0);
  }

  @Test
  public void aLoadedSliceSharesItsMemory() {
    TensorBuffer whole = floats(1, 2, 3, 4);
    whole.getBuffer().position(4);
    ByteBuffer slice = whole.getBuffer().slice().order(ByteOrder.nativeOrder());
    slice.limit(8);
    TensorBuffer part = TensorBuffer.createFixedSize(PAIR, DataType.FLOAT32);
    part.loadBuffer(slice);
    assertArrayEquals(new float[] {2, 3}, part.getFloatArray(), 0);
    part.loadArray(new float[] {8, 9});
    assertArrayEquals(new float[] {1, 8, 9, 4}, whole.getFloatArray(), 0);
  }

  @Test
  public void aReadOnlyBufferIsCopiedOnWriteAndKeepsItsOrder() {
    ByteBuffer original = ByteBuffer.allocate(8).putFloat(1).putFloat(2);
    TensorBuffer buffer = TensorBuffer.createDynamic(DataType.FLOAT32);
    buffer.loadBuffer(original.asReadOnlyBuffer(), PAIR);
    assertThat(buffer.getFloatValue(1)).isEqualTo(2f);
    buffer.loadArray(new float[] {5, 6});
    assertThat(buffer.getBuffer().order()).isEqualTo(ByteOrder.BIG_ENDIAN);
    assertThat(buffer.getFloatValue(1)).isEqualTo(6f);
    assertThat(original.getFloat(4)).isEqualTo(2f);
  }

  @Test
  public void aBufferThatWasChangedIsNoticed() {
    TensorBuffer buffer = floats(1, 2);
    buffer.getBuffer().limit(4);
    assertThrows(IllegalStateException.class, buffer::getShape);
    assertThrows(IllegalStateException.class, buffer::getFlatSize);
    assertThrows(IllegalStateException.class, buffer::getFloatArray);
  }

  @Test
  public void sizesDoNotOverflow() {
    for (int[] shape : new int[][] {{-1}, {1 << 16, 1 << 16}, {1 << 30}}) {
      assertThrows(IllegalArgumentException.class,
          () -> TensorBuffer.createFixedSize(shape, DataType.FLOAT32));
    }
    assertThrows(IndexOutOfBoundsException.class, () -> floats(1).getFloatValue(1 << 30));
  }
}
