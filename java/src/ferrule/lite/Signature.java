package ferrule.lite;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/** The names that a signature gives to the inputs and outputs of a graph, in sorted order. */
final class Signature {
  final Graph graph;
  final Map<String, Port> inputs;
  final Map<String, Port> outputs;

  Signature(long address, int position, Graph graph) {
    this.graph = graph;
    inputs = readPorts(address, position, false);
    outputs = readPorts(address, position, true);
  }

  /** Throws IllegalArgumentException, which lists the names, if there is no such port. */
  static Port find(Map<String, Port> ports, String name) {
    Port port = name == null ? null : ports.get(name);
    if (port == null) {
      throw new IllegalArgumentException(
          "the signature has no \"" + name + "\" among " + ports.keySet());
    }
    return port;
  }

  static List<Graph.Argument> match(Map<String, Port> ports, Map<String, Object> values) {
    List<Graph.Argument> arguments = new ArrayList<>(values.size());
    for (Map.Entry<String, Object> entry : values.entrySet()) {
      arguments.add(new Graph.Argument(find(ports, entry.getKey()), entry.getValue()));
    }
    return arguments;
  }

  private Map<String, Port> readPorts(long address, int position, boolean areOutputs) {
    Map<String, Port> ports = new TreeMap<>();
    int[] indices = Native.signatureTensors(address, position, areOutputs);
    for (int i = 0; i < indices.length; ++i) {
      ports.put(
          Native.text(Native.portName(address, position, areOutputs, i)), graph.port(indices[i]));
    }
    return ports;
  }
}
