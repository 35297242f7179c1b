import type { Session } from "./api";
import { fill, report } from "./dom";

export interface Context {
  params: URLSearchParams;
  session: Session;
  /** Aborted when the user leaves the page. */
  signal: AbortSignal;
}

export type Page = (root: HTMLElement, context: Context) => void | Promise<void>;

export function pause(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/** Repeats a task, with pauses between, while the tab is in view. The box shows the last attempt's error. */
export function poll(ms: number, signal: AbortSignal, box: HTMLElement, task: () => Promise<void>): void {
  const repeat = async () => {
    for (let first = true; !signal.aborted; first = false) {
      if (first || !document.hidden) await attempt(box, task);
      await pause(ms);
    }
  };
  void repeat();
}

export async function attempt(box: HTMLElement, task: () => Promise<void>): Promise<void> {
  try {
    await task();
    fill(box);
  } catch (error) {
    report(box, error);
  }
}

/** For work of which only the latest counts: each call aborts the signal of the call before. */
export function latest(parent: AbortSignal): () => AbortSignal {
  let controller = new AbortController();
  return () => {
    controller.abort();
    controller = new AbortController();
    return AbortSignal.any([parent, controller.signal]);
  };
}
