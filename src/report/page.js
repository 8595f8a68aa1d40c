"use strict";
const REFRESH_MS = 3000;
const byId = (id) => document.getElementById(id);
const isLive = "live" in document.body.dataset;

function applyFilter() {
  const words = byId("filter").value.toLowerCase().split(/\s+/).filter(Boolean);
  const families = [...document.querySelectorAll("article")];
  for (const family of families) {
    family.hidden = ![...family.children].some((finding) => {
      const text = `${finding.dataset.words} ${finding.firstElementChild.textContent}`.toLowerCase();
      return words.every((word) => text.includes(word));
    });
  }
  if (words.length) byId("low")?.setAttribute("open", "");
  const shown = families.filter((family) => !family.hidden).length;
  byId("shown").textContent = words.length ? `${shown} of ${families.length}` : "";
}

function openLinked() {
  const finding = byId(decodeURIComponent(location.hash.slice(1)));
  if (finding?.matches(".finding")) {
    finding.open = true;
    finding.closest("#low")?.setAttribute("open", "");
    finding.firstElementChild.focus();
  }
}

// Changes only what differs, so that focus, scrolling, selected text and open findings stay as they are.
function morph(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) {
    old.replaceWith(fresh);
  } else if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
  } else if (!old.isEqualNode(fresh)) {
    for (const name of old.getAttributeNames()) {
      if (!fresh.hasAttribute(name) && !old.matches("article")) old.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    }
    const olds = [...old.childNodes];
    const freshes = [...fresh.childNodes];
    freshes.forEach((child, position) => (olds[position] ? morph(olds[position], child) : old.append(child)));
    olds.slice(freshes.length).forEach((child) => child.remove());
  }
}

const openIds = () => [...document.querySelectorAll("details[open]")].map((details) => details.id);

async function refresh() {
  try {
    const query = new URLSearchParams(openIds().slice(0, 100).map((id) => ["open", id]));
    const response = await fetch(`?${query}`, { signal: AbortSignal.timeout(10000) });
    if (!response.ok) throw new Error(response.statusText);
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    const focused = document.activeElement.closest("details")?.id;
    for (const id of openIds()) fresh.getElementById(id)?.setAttribute("open", "");
    for (const id of ["stamp", "overview", "findings"]) morph(byId(id), fresh.getElementById(id));
    document.title = fresh.title;
    applyFilter();
    if (focused && document.activeElement === document.body) {
      byId(focused)?.firstElementChild.focus({ preventScroll: true });
    }
    byId("offline").hidden = true;
  } catch {
    byId("offline").hidden = false;
  }
}

async function keepFresh() {
  if (!document.hidden) await refresh();
  setTimeout(keepFresh, REFRESH_MS);
}

byId("filter").addEventListener("input", applyFilter);
addEventListener("hashchange", openLinked);
addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== byId("filter")) {
    event.preventDefault();
    byId("filter").focus();
  }
});
if (isLive) {
  addEventListener("toggle", ({ target }) => target.open && target.matches(".finding") && target.querySelector("p.body") && refresh(), true);
  setTimeout(keepFresh, REFRESH_MS);
}
openLinked();
