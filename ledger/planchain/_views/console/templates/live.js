// Keeps a page's lists current. No page that signs has this script, so nothing moves under a person's hand.
const PAUSE = 2000;
const shown = new Map(["live", "count"].map((id) => [id, document.getElementById(id).innerHTML]));

function replace(id, fresh) {
  if (fresh.innerHTML === shown.get(id)) return;
  shown.set(id, fresh.innerHTML);
  const old = document.getElementById(id);
  const focused = old.contains(document.activeElement) ? document.activeElement : null;
  const scrolled = old.querySelector(".long")?.scrollTop ?? 0;
  old.replaceWith(fresh);
  fresh.querySelector(".long")?.scrollTo(0, scrolled);
  if (!focused) return;
  const same = (other) => other.getAttribute("href") === focused.getAttribute("href");
  [...fresh.querySelectorAll("a, [tabindex]")].find(same)?.focus({ preventScroll: true });
}

async function refresh() {
  let notice = "";
  try {
    const response = await fetch(location.href);
    if (!response.ok) throw new Error(response.statusText);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    document.title = page.title;
    if (getSelection().isCollapsed) for (const id of shown.keys()) replace(id, page.getElementById(id));
  } catch {
    notice = "This page is out of date: the console or the ledger does not answer.";
  }
  const stale = document.getElementById("stale");
  if (stale.textContent !== notice) stale.textContent = notice;
  setTimeout(refresh, PAUSE);
}

setTimeout(refresh, PAUSE);
