package ferrule.lite;

/** Where a runtime comes from. Ferrule is always the APPLICATION's. */
public enum RuntimeFlavor { APPLICATION, SYSTEM }
