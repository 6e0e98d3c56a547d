
// The lists of flags, which are rendered when they are opened or printed.

const flagControls = document.getElementById("flag-controls");
const flagLists = [...document.querySelectorAll("#flags > details")];
let listsOpenedForPrint = null; // null unless printing

function renderFlag(flag, reviewerIndex) {
  const [item, finding, location] = [data.items[flag.item], decodeFinding(flag.finding), data.texts[flag.location]];
  const [reviewCount, verdictCount] = flag.frequency;
  const marks = createMarks(finding.spans, "quote");
  const renderRuledFinding = () => [renderFindingText(finding), renderStatus(finding.id, decodeStatus(flag.status))];
  const openItem = () =>
    showDialog(`${data.reviewers[reviewerIndex]} on ${location}`, renderRuledFinding(), renderPassage(item, marks));
  const details = [item.description, verdictCount > 1 && `in ${reviewCount} of ${verdictCount} reviews`];
  return createElement(
    item.prose ? "article.flag" : "article.flag.code",
    createElement(
      "div",
      createElement("p", createElement("b", location), createElement("span.muted", ` · ${details.filter(Boolean).join(" · ")}`)),
      !marks.length && createElement("p.muted", finding.quote ? "This quote is not in the text." : "It has no location."),
      renderRuledFinding(),
      createButton("button", "Open in the text", openItem),
    ),
    marks.length && renderPassage(item, marks, true),
  );
}

function selectFlags(list) {
  const status = getRadioValue("status");
  return data.flags[list.dataset.reviewer].filter((flag) => !status || decodeStatus(flag.status).status === status);
}

function renderFlagList(list) {
  const [flags, content] = [selectFlags(list), createElement("div")];
  const renderEntry = (flag) => renderFlag(flag, list.dataset.reviewer);
  if (!flags.length) content.append(createElement("p.muted", `No flag is ${getRadioValue("status")}.`));
  appendPaginated(content, flags, renderEntry);
  list.lastElementChild.replaceWith(content);
}

function applyFlagFilter() {
  const status = getRadioValue("status");
  document.getElementById("flag-filter").textContent = status && `Only ${status} flags are listed.`;
  for (const list of flagLists) {
    const flagCount = selectFlags(list).length;
    if (!("decoy" in list.dataset)) list.open = flagCount > 0 && (Boolean(status) || flagCount <= MAX_EXPANDED_COUNT);
    if (list.open) renderFlagList(list);
    else list.lastElementChild.replaceChildren();
  }
}

// A printout has no buttons, so it lists every flag. A decoy can have thousands, and is listed only if it is open.
function setPrinting(isPrinting) {
  if (isPrinting === Boolean(listsOpenedForPrint)) return;
  if (!isPrinting) {
    for (const list of listsOpenedForPrint) list.open = false;
    listsOpenedForPrint = null;
    return;
  }
  const lists = flagLists.filter((list) => list.open || !("decoy" in list.dataset));
  for (const list of lists) {
    if (!list.lastElementChild.hasChildNodes()) renderFlagList(list);
    while (list.lastElementChild.lastElementChild.matches("button")) list.lastElementChild.lastElementChild.click();
  }
  listsOpenedForPrint = lists.filter((list) => !list.open);
  for (const list of listsOpenedForPrint) list.open = true;
}

// The list of real defects has the text of the terminal's, in which each entry starts with the finding's id.
const confirmedIds = new Set(
  data.flags.flat().filter((flag) => decodeStatus(flag.status).status === "confirmed").map((flag) => decodeFinding(flag.finding).id),
);
for (const entry of document.querySelectorAll("[id^=section-] li")) {
  const findingId = entry.textContent.match(/^\[(\w+)\] /)?.[1];
  if (confirmedIds.has(findingId)) entry.append(renderOverruleOption(findingId, "false"));
}

for (const list of flagLists) {
  list.addEventListener("toggle", () => list.open && !list.lastElementChild.hasChildNodes() && renderFlagList(list));
}
flagControls.addEventListener("change", () => {
  saveFilters(flagControls);
  applyFlagFilter();
});
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
matchMedia("print").addEventListener("change", (event) => setPrinting(event.matches));
restoreFilters(flagControls);
applyFlagFilter();
