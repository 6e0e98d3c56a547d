
// The dialog. It has a history entry of its own, so that Back closes it.

const dialog = document.getElementById("dialog");
const markedBar = document.getElementById("marked-bar");
let isBackPending = false; // `history.back()` is asynchronous

// A modal dialog makes the rest of the page inert, so the bar of marked rulings moves into it.
function openDialog() {
  dialog.append(markedBar);
  if (!dialog.open) dialog.showModal();
}

function synchronizeHistory() {
  if (isBackPending || dialog.open === Boolean(history.state?.isDialogOpen)) return;
  if (dialog.open) return history.pushState({ isDialogOpen: true }, "");
  isBackPending = true;
  history.back();
}

function showDialog(title, ...content) {
  document.getElementById("dialog-title").replaceChildren(createElement("span", title));
  document.getElementById("dialog-body").replaceChildren(createElement("div", content));
  openDialog();
  dialog.scrollTop = 0;
  synchronizeHistory();
}

addEventListener("popstate", () => {
  if (isBackPending) {
    isBackPending = false;
    synchronizeHistory();
  } else if (!history.state?.isDialogOpen) {
    dialog.close();
  } else if (document.getElementById("dialog-body").hasChildNodes()) {
    openDialog();
  }
});
dialog.addEventListener("close", () => {
  if (!dialog.open) dialog.before(markedBar);
  synchronizeHistory();
});
document.getElementById("close").addEventListener("click", () => dialog.close());
if (history.state?.isDialogOpen) history.replaceState(null, ""); // reloaded with the dialog open
