package ferrule.lite;

/** Makes a delegate for each interpreter. */
public interface DelegateFactory {
  Delegate create(RuntimeFlavor flavor);
}
