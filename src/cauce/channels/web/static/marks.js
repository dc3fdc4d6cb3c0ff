// What a conversation needs of the person, as the list and the tab's title say it.

import { activityOf } from "./state.js";

// The most pressing first.
export const MARKS = {
  waiting: { sign: "✋", words: "Waiting for you" },
  failed: { sign: "⚠", words: "Failed" },
  unread: { sign: "●", words: "Unread" },
  working: { sign: "⏳", words: "Working" },
};

// A key of `MARKS`, or empty.
export function markOf(entry) {
  return activityOf(entry) || (entry?.unread ? "unread" : "");
}
