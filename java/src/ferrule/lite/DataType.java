package ferrule.lite;

/** The type of a tensor's elements. Ferrule runs no model that has a STRING. */
public enum DataType {
  FLOAT32(0, 4),
  INT32(2, 4),
  UINT8(3, 1),
  INT64(4, 8),
  STRING(5, -1),
  BOOL(6, -1),
  INT16(7, 2),
  INT8(9, 1);

  private final int fileCode;
  private final int size;

  DataType(int fileCode, int size) {
    this.fileCode = fileCode;
    this.size = size;
  }

  /** The bytes of one element. As in LiteRT, it is -1 for STRING and for BOOL. */
  public int byteSize() {
    return size;
  }

  /** Null for a type that LiteRT's enum lacks. */
  static DataType fromFile(int code) {
    for (DataType type : values()) {
      if (type.fileCode == code) {
        return type;
      }
    }
    return null;
  }
}
