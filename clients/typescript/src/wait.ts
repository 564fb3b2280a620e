/** Resolves when `work` has settled or the time is up, and leaves no timer behind. */
export function waitAtMost(work: Promise<unknown>, ms: number): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, ms);
    const stop = () => {
      clearTimeout(timer);
      resolve();
    };
    work.then(stop, stop);
  });
}
