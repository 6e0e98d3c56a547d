"use strict";
// Text enters the page only as text nodes. The content security policy forbids parsing a string as markup.

const data = JSON.parse(document.getElementById("data").textContent);
const CONTROL_CHARACTERS = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]/g;
const PAGE_SIZE = 20;

function escapeControlCharacters(text) {
  return text.replace(CONTROL_CHARACTERS, (character) => `\\x${character.charCodeAt(0).toString(16).padStart(2, "0")}`);
}

// `selector` is a tag name followed by any classes, such as "p.muted". Falsy children are skipped.
function createElement(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const child of children.flat(2).filter(Boolean)) {
    element.append(child instanceof Node ? child : escapeControlCharacters(child));
  }
  return element;
}

function createButton(selector, label, onClick) {
  const button = createElement(selector, label);
  button.addEventListener("click", onClick);
  return button;
}

function formatCount(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

function capitalize(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

// Renders PAGE_SIZE entries at a time, so that a reviewer that flags everything cannot freeze the page.
function appendPaginated(container, entries, renderEntry) {
  container.append(...entries.slice(0, PAGE_SIZE).map(renderEntry));
  const remaining = entries.slice(PAGE_SIZE);
  if (!remaining.length) return container;
  const button = createButton("button.show-more", `Show more (${remaining.length.toLocaleString("en")} left)`, (event) => {
    const lastEntry = button.previousElementSibling;
    button.remove();
    appendPaginated(container, remaining, renderEntry);
    if (!event.isTrusted) return; // expanded for printing
    lastEntry.nextElementSibling.tabIndex = -1;
    lastEntry.nextElementSibling.focus();
  });
  container.append(button);
  return container;
}

// Storage can be unavailable or full. The page then works, but forgets its state on a reload.
function loadState(storageName, key) {
  try {
    return JSON.parse(window[storageName].getItem(`flawbench:${location.pathname}:${key}`)) ?? {};
  } catch {
    return {};
  }
}

function saveState(storageName, key, state) {
  try {
    window[storageName].setItem(`flawbench:${location.pathname}:${key}`, JSON.stringify(state));
  } catch {
    // See `loadState`.
  }
}

function getRadioValue(name) {
  return document.querySelector(`[name=${name}]:checked`).value;
}

function saveFilters(container) {
  const inputs = [...container.querySelectorAll("select, input:checked")];
  saveState("sessionStorage", container.id, Object.fromEntries(inputs.map((input) => [input.name || input.id, input.value])));
}

// A saved value that the report no longer offers is ignored.
function restoreFilters(container) {
  const state = loadState("sessionStorage", container.id);
  for (const input of container.querySelectorAll("input")) input.checked ||= state[input.name] === input.value;
  for (const option of container.querySelectorAll("option")) option.selected ||= state[option.parentElement.id] === option.value;
}
