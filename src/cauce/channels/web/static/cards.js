// The buttons of a receipt and of a race. Each is a command, but for Diff, which opens the review.

import { button, el } from "./dom.js";
import { choiceButton } from "./presses.js";
import { emit } from "./state.js";

const LANDS_THE_WORK = /^\/(merge|pr)$/;

// Returns what goes below the card's text. An attempt's buttons go into the `body`.
export function cardControls(room, { id, choices }, body) {
  const foot = el("div", { className: "actions" });
  for (const actions of body.querySelectorAll(".actions")) actions.replaceChildren();
  for (const choice of choices) {
    const [command, attempt] = choice[0].split(" ");
    const card = [...body.querySelectorAll(".attempt")].find(
      (each) => each.dataset.attempt === attempt,
    );
    const place = card?.querySelector(".actions") ?? foot;
    if (command === "/diff") {
      place.append(
        button(attempt ? `Review ${attempt}` : "Review", () =>
          emit("review", { receipt: id, attempt }),
        ),
      );
    } else {
      place.append(commandButton(room, id, choice, card?.matches(".recommended")));
    }
  }
  return [foot];
}

export function commandButton(room, id, choice, isRecommended = false) {
  return choiceButton(
    room,
    id,
    choice,
    isRecommended || LANDS_THE_WORK.test(choice[0]) ? "primary" : "",
  );
}

// A tap on a file of the receipt's list opens the review there. The keyboard has the button.
export function openFileOnClick(event, { id, choices }) {
  const name = event.target.closest(".receipt li")?.querySelector("code");
  if (!name || !choices.length || !getSelection().isCollapsed) return;
  emit("review", { receipt: id, path: name.textContent });
}
