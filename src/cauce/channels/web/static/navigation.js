// Opens what the address names, and follows it.
//
// | After `#`          | Opens                                                    |
// |--------------------|----------------------------------------------------------|
// | `status`           | Status                                                   |
// | `ROOM`             | That room                                                |
// | `ROOM/at/MESSAGE`  | The room, at that message                                |
// | `ROOM/ID`          | The room, with an offer to resume that earlier conversation |

import { newId } from "./api.js";
import { $, showBanner } from "./dom.js";
import { follow } from "./feed.js";
import { send } from "./outbox.js";
import { scrollToMessage } from "./scrolling.js";
import { emit, entryOf, on, state } from "./state.js";
import { allMessages, applyChanges } from "./transcript.js";

const ADDRESS = /^#(?<room>[\w-][\w.-]{0,63})(?:\/at\/(?<message>[\w.-]+)|\/(?<earlier>\w+))?$/;

let following = null;
let address = {};
let hasMessages = false;

export function setUpNavigation() {
  addEventListener("hashchange", open);
  on("list", drawEarlier);
  $("resume").addEventListener("click", resume);
  open();
}

function open() {
  if (!ADDRESS.test(location.hash)) history.replaceState(null, "", `#${newId()}`);
  address = ADDRESS.exec(location.hash).groups;
  const room = address.room === "status" ? "" : address.room;
  if (!following || room !== state.room) {
    following?.abort();
    following = new AbortController();
    state.room = room;
    hasMessages = false;
    $("chat").hidden = !room;
    $("status").hidden = Boolean(room);
    showBanner(null);
    emit("room");
    emit("list");
    // No room is called `status`, so there only the list comes.
    follow(address.room, following.signal, onNews, onLost);
  }
  emit("address");
  drawEarlier();
  if (hasMessages) goToPlace();
}

function onNews({ messages, conversations }, isFirst) {
  $("connection").hidden = true;
  if (state.room) applyChanges(messages, isFirst);
  if (conversations) {
    Object.assign(state, { conversations, isConnected: true });
    emit("list");
  }
  if (!hasMessages) goToPlace();
  hasMessages = true;
}

function onLost(refusal) {
  $("connection").hidden = false;
  const words = refusal || "Reconnecting…";
  if ($("connection").textContent !== words) $("connection").textContent = words;
  if (!state.isConnected) return;
  state.isConnected = false;
  emit("list");
}

const earlierEntry = () => state.conversations.find((entry) => entry.earlier === address.earlier);

// An earlier conversation is shown from the last thing that the person asked in it.
function goToPlace() {
  const earlier = earlierEntry();
  const isWanted = ({ id, author, at }) =>
    earlier ? author === "person" && at <= earlier.at : id === address.message;
  const message = allMessages().findLast(isWanted);
  if (message) scrollToMessage(message);
}

function drawEarlier() {
  $("earlier").hidden = !earlierEntry();
}

function resume() {
  const { room, agent, earlier } = earlierEntry();
  if (agent !== entryOf(room).agent) send(room, { text: `/agent ${agent}` });
  send(room, { text: `/resume ${earlier}` });
  location.hash = room;
  $("text").focus();
}
