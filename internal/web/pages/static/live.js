// Fetches the page again, and replaces its live region. It leaves the region alone while somebody fills in a form there.
"use strict";
const live = document.getElementById("live");
const stale = document.getElementById("stale");
const follow = document.getElementById("follow");
follow.parentElement.hidden = false;

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(10000) });
  if (response.status === 401) return location.reload();
  if (response.status >= 500) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("live");
  const selection = getSelection();
  const copying = !selection.isCollapsed && live.contains(selection.anchorNode);
  const filling = [...live.querySelectorAll("input")].some((input) => input.value !== input.defaultValue);
  const inForm = live.contains(document.activeElement) && document.activeElement.form;
  if (copying || filling || inForm || fresh.innerHTML === live.innerHTML) return;

  const focused = live.contains(document.activeElement) ? document.activeElement : null;
  const links = () => [...live.querySelectorAll("a")];
  const twins = () => links().filter((a) => a.href === focused?.href);
  const [place, twin] = [links().indexOf(focused), twins().indexOf(focused)];
  live.replaceChildren(...fresh.childNodes);
  if (focused) (twins()[twin] ?? twins()[0] ?? links()[place] ?? live.parentElement).focus({ preventScroll: true });
}

async function tick() {
  if (follow.checked && !document.hidden) {
    const warning = await refresh().then(() => "", () => "The server does not answer. This page may be out of date.");
    if (stale.textContent !== warning) stale.textContent = warning;
  }
  setTimeout(tick, 2000);
}
setTimeout(tick, 2000);
