// What this tab knows, and the news of it. The parts of the page meet here, and not in each other.
//
// | News         | When                                                       |
// |--------------|------------------------------------------------------------|
// | `room`       | Another conversation, or Status, has been opened           |
// | `address`    | The part of the address after `#` has changed              |
// | `list`       | `conversations` or `isConnected` has changed               |
// | `messages`   | The open conversation's messages have changed              |
// | `refused`    | cauce has refused the token                                |
// | `review`     | The person wants to see a change: `{ receipt, attempt, path }` |
// | `sent`       | The person has sent something in the open conversation     |
// | `delivered`  | cauce has taken that message of the outbox                 |

export const state = {
  // Empty while Status is open.
  room: "",
  conversations: [],
  isConnected: false,
};

const news = new EventTarget();

export function on(name, listener) {
  news.addEventListener(name, (event) => listener(event.detail));
}

export function emit(name, detail) {
  news.dispatchEvent(new CustomEvent(name, { detail }));
}

// Undefined for a room that has had no message.
export function entryOf(room) {
  return state.conversations.find((entry) => entry.room === room && !entry.earlier);
}

// While cauce is away, nothing is known to work or to wait.
export function activityOf(entry) {
  return state.isConnected && entry ? entry.activity : "";
}

export const isAtWork = (entry) => ["working", "waiting"].includes(activityOf(entry));
