package ferrule.lite;

import java.util.concurrent.atomic.AtomicBoolean;

/** Owns a native interpreter, and keeps it from being used by two threads or after closing. */
final class Handle {
  private final AtomicBoolean isBusy = new AtomicBoolean();
  /** 0 once closed. */
  private volatile long address;

  Handle(long address) {
    this.address = address;
  }

  boolean isClosed() {
    return address == 0;
  }

  /** Throws IllegalStateException if it is closed. */
  void checkOpen() {
    if (isClosed()) {
      throw new IllegalStateException("the interpreter is closed");
    }
  }

  /** Gives the address, which is valid until {@link #leave}. */
  long enter() {
    claim();
    if (isClosed()) {
      leave();
      checkOpen();
    }
    return address;
  }

  void leave() {
    isBusy.set(false);
  }

  /** Any thread may call it during a run. */
  synchronized void setCancelled(boolean value) {
    checkOpen();
    Native.setCancelled(address, value);
  }

  synchronized void close() {
    if (isClosed()) {
      return;
    }
    claim();
    long closing = address;
    address = 0;
    leave();
    Native.close(closing);
  }

  private void claim() {
    if (!isBusy.compareAndSet(false, true)) {
      throw new IllegalStateException(
          "another thread is using the interpreter; give each thread one of its own");
    }
  }

  /** Java 8 and older Android have no other way to free what an application forgot to close. */
  @Override
  @SuppressWarnings({"deprecation", "removal"})
  protected void finalize() {
    close();
  }
}
