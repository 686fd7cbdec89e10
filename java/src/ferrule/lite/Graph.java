package ferrule.lite;

import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** The main graph of a model, or a signature's. Its callers have entered the handle. */
final class Graph {
  /** A tensor, and what the caller gave for it. */
  static final class Argument {
    final Port port;
    final Object value;

    Argument(Port port, Object value) {
      this.port = port;
      this.value = value;
    }
  }

  final Port[] inputs;
  final Port[] outputs;

  private final int number;
  /** By the file's numbers. One tensor may be several outputs, and an input too. */
  private final Map<Integer, Port> ports = new HashMap<>();
  private boolean isAllocated;

  Graph(Handle handle, long address, int number) {
    this.number = number;
    inputs = addPorts(handle, address, false);
    outputs = addPorts(handle, address, true);
  }

  Port port(int index) {
    return ports.get(index);
  }

  void resize(long address, Port input, int[] shape, boolean strict) {
    if (input.resize(address, shape, strict)) {
      isAllocated = false;
      forgetValues(false);
    }
  }

  void allocate(long address) {
    if (isAllocated) {
      return;
    }
    try {
      Native.allocate(address, number);
    } catch (IllegalArgumentException e) {
      throw new IllegalStateException(e.getMessage(), e);
    }
    for (Port port : ports.values()) {
      port.followAllocation(address);
    }
    isAllocated = true;
  }

  /** Returns the nanoseconds that the model itself took. */
  long run(long address, List<Argument> given, List<Argument> targets) {
    forgetValues(true);
    for (Argument input : given) {
      if (input.port.resizeFor(address, input.value)) {
        isAllocated = false;
      }
    }
    if (given.size() < inputs.length) {
      keepOtherInputs(given);
    }
    allocate(address);
    for (Argument input : given) {
      input.port.give(address, input.value);
    }
    expect(address, targets);

    long start = System.nanoTime();
    Native.invoke(address, number);
    long duration = System.nanoTime() - start;

    for (Port port : ports.values()) {
      port.followRun(address);
    }
    for (Argument target : targets) {
      if (target.value != null) {
        target.port.deliver(address, target.value);
      }
    }
    return duration;
  }

  /** An output without a target must let go of the buffer that an earlier run wrote to. */
  private void expect(long address, List<Argument> targets) {
    Map<Port, Object> wanted = new IdentityHashMap<>(targets.size());
    for (Argument target : targets) {
      wanted.put(target.port, target.value);
    }
    for (Port output : outputs) {
      output.expect(address, wanted.get(output));
    }
  }

  private void keepOtherInputs(List<Argument> given) {
    Set<Port> others = new HashSet<>(Arrays.asList(inputs));
    for (Argument input : given) {
      others.remove(input.port);
    }
    for (Port input : others) {
      input.keepValue();
    }
  }

  private void forgetValues(boolean startsRun) {
    for (Port port : ports.values()) {
      port.forgetValue(startsRun);
    }
  }

  private Port[] addPorts(Handle handle, long address, boolean areOutputs) {
    int[] indices = Native.graphTensors(address, number, areOutputs);
    Port[] added = new Port[indices.length];
    for (int i = 0; i < indices.length; ++i) {
      if (!ports.containsKey(indices[i])) {
        ports.put(indices[i], new Port(handle, address, number, indices[i], !areOutputs));
      }
      added[i] = ports.get(indices[i]);
    }
    return added;
  }
}
