const EVERY_MS = 250;

/** Writes what is only for display: at once, unless it changes faster than anyone could read. Then the last one counts. */
export class Labels<Key> {
  private readonly due = new Map<Key, () => void>();
  private pause: NodeJS.Timeout | undefined;

  set(key: Key, write: () => void): void {
    this.due.set(key, write);
    if (!this.pause) this.flush();
  }

  forget(key: Key): void {
    this.due.delete(key);
  }

  private flush(): void {
    this.pause = this.due.size > 0 ? setTimeout(() => this.flush(), EVERY_MS).unref() : undefined;
    for (const write of this.due.values()) write();
    this.due.clear();
  }
}
