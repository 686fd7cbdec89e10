// Reports a value that makes an operator fail. It takes the place of input c.
layout(binding = 3, std430) buffer Fault {
  Wide value;
  uint is_set;
} fault;

void report(Wide value) {
  if (atomicExchange(fault.is_set, 1) == 0) fault.value = value;
}
