"use strict";
const REFRESH_MS = 3000;
const OFFLINE = "Not answering: ";
const byId = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const isLive = "live" in document.body.dataset;

function applyFilter() {
  const words = byId("filter").value.toLowerCase().split(/\s+/).filter(Boolean);
  const families = all("article");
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
  const id = new URLSearchParams(`id=${location.hash.slice(1)}`).get("id");
  const finding = byId(id)?.closest(".finding");
  byId("unlinked").hidden = !id || Boolean(finding);
  byId("unlinked").textContent = `No finding here is named ${id}. It may have expired.`;
  if (!finding) return;
  if (finding.closest("article").hidden) {
    byId("filter").value = "";
    applyFilter();
  }
  finding.closest("#low")?.setAttribute("open", "");
  finding.open = true;
  finding.firstElementChild.focus();
}

function onToggle({ target }) {
  if (!target.matches(".finding")) return;
  if (target.open || location.hash === `#${target.id}`) {
    history.replaceState(null, "", target.open ? `#${target.id}` : location.pathname + location.search);
    byId("unlinked").hidden = true;
  }
  if (isLive && target.open && target.querySelector("p.body")) refresh();
}

async function copy(button) {
  const snippet = button.parentNode.querySelector("pre");
  // Where the clipboard is not on offer, the selection is left for the reader to copy.
  getSelection().selectAllChildren(snippet);
  await navigator.clipboard?.writeText(snippet.textContent).then(() => (button.textContent = "Copied"), () => {});
}

// The finding that is being read: one with the selection or the focus, else the first open one in view, else the first.
function beingRead() {
  const isInView = (finding) => {
    const { top, bottom } = finding.getBoundingClientRect();
    return bottom > 0 && top < innerHeight;
  };
  const selected = getSelection().isCollapsed ? null : getSelection().anchorNode;
  const inView = all(".finding").filter(isInView);
  const isInUse = (finding) => finding.contains(selected ?? document.activeElement);
  return inView.find(isInUse) ?? inView.find((finding) => finding.open) ?? (scrollY > 0 ? inView[0] : undefined);
}

// Changes only what differs, and gives the node that now stands for `fresh`. Moving a node loses its selection and focus,
// so the others move around `pinned`.
function morph(old, fresh, pinned) {
  if (old?.nodeName !== fresh.nodeName) return fresh;
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
  } else if (!old.isEqualNode(fresh)) {
    for (const name of old.getAttributeNames()) {
      if (!fresh.hasAttribute(name) && !old.matches("article")) old.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    }
    const olds = [...old.childNodes];
    const [named, unnamed] = [new Map(olds.map((child) => [child.id, child])), olds.filter((child) => !child.id)];
    const children = [...fresh.childNodes].map((child) => morph(child.id ? named.get(child.id) : unnamed.shift(), child, pinned));
    arrange(old, children, Math.max(0, children.findIndex((child) => child.contains(pinned))));
  }
  return old;
}

function arrange(parent, children, fixed) {
  const kept = new Set(children);
  [...parent.childNodes].filter((child) => !kept.has(child)).forEach((child) => child.remove());
  if (children.length && children[fixed].parentNode !== parent) parent.prepend(children[fixed]);
  for (let at = fixed - 1; at >= 0; at--) {
    if (children[at].nextSibling !== children[at + 1]) children[at + 1].before(children[at]);
  }
  for (let at = fixed + 1; at < children.length; at++) {
    if (children[at].previousSibling !== children[at - 1]) children[at - 1].after(children[at]);
  }
}

// Scrolls so that the finding is where it was. At either end of the page, that takes a margin.
function keepInPlace(finding, top) {
  const { style } = document.querySelector("main");
  style.paddingTop = style.paddingBottom = "0";
  if (!finding?.isConnected) return;
  const drift = () => finding.getBoundingClientRect().top - top;
  scrollBy(0, drift());
  const rest = drift();
  if (Math.abs(rest) < 1) return;
  style[rest < 0 ? "paddingTop" : "paddingBottom"] = `${Math.abs(rest) + (rest < 0 ? 0 : innerHeight)}px`;
  scrollBy(0, drift());
}

async function refresh() {
  const openIds = () => all("details[open]").map((details) => details.id);
  try {
    const query = new URLSearchParams(openIds().slice(0, 100).map((id) => ["open", id]));
    const response = await fetch(`?${query}`, { signal: AbortSignal.timeout(10000) });
    if (!response.ok) throw new Error(response.statusText);
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    const pinned = beingRead();
    const top = pinned?.getBoundingClientRect().top;
    for (const id of openIds()) fresh.getElementById(id)?.setAttribute("open", "");
    for (const id of ["stamp", "overview", "findings"]) morph(byId(id), fresh.getElementById(id), pinned ?? null);
    document.title = fresh.title;
    byId("offline").hidden = true;
    applyFilter();
    keepInPlace(pinned && byId(pinned.id), top);
  } catch {
    byId("offline").hidden = false;
    document.title = OFFLINE + document.title.replace(OFFLINE, "");
    for (const waiting of all("p.body")) waiting.textContent = "The details cannot be loaded while the server is not answering.";
  }
}

async function keepFresh() {
  if (!document.hidden) await refresh();
  setTimeout(keepFresh, REFRESH_MS);
}

byId("filter").addEventListener("input", applyFilter);
addEventListener("hashchange", openLinked);
addEventListener("toggle", onToggle, true);
addEventListener("click", ({ target }) => target.matches(".snippet button") && copy(target));
// After Back, the browser puts the filter's text back once the page has loaded.
addEventListener("pageshow", () => setTimeout(applyFilter));
addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== byId("filter")) {
    event.preventDefault();
    byId("filter").focus();
  }
});
if (isLive) setTimeout(keepFresh, REFRESH_MS);
openLinked();
