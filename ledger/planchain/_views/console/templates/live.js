// Keeps a page current. A page that signs has no part named `live`, so nothing moves under a person's hand.
const PAUSE = 2000;
const PATIENCE = 60000;
const GONE = "The console does not answer. If it was stopped, run `planchain console` again and open its new link.";

// Nodes that stay are kept, not made again, so their selection, focus and scrolling stay too.
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue; // what is unfolded is the reader's choice
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const keyOf = (node) => node.dataset?.key ?? node.nodeName;
  const spare = new Map([...old.childNodes].map((node) => [keyOf(node), []]));
  for (const node of old.childNodes) spare.get(keyOf(node)).push(node);
  const wanted = [...fresh.childNodes].map((node) => {
    const kept = spare.get(keyOf(node))?.shift();
    if (kept) patch(kept, node);
    return kept ?? node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  wanted.forEach((node, place) => node === old.childNodes[place] || old.insertBefore(node, old.childNodes[place] ?? null));
}

// Each of these notes where the reader is, and returns a function that puts them back there.
function holdSelection() {
  const selection = getSelection();
  const ends = () => [selection.anchorNode, selection.anchorOffset, selection.focusNode, selection.focusOffset];
  const [before, focused, selecting] = [ends(), document.activeElement, !selection.isCollapsed];
  const fits = (node, offset) => node.isConnected && offset <= (node.length ?? node.childNodes.length);
  return () => {
    if (document.activeElement !== focused) focused.focus({ preventScroll: true });
    const moved = ends().some((end, place) => end !== before[place]);
    if (selecting && moved && fits(...before) && fits(...before.slice(2))) selection.setBaseAndExtent(...before);
  };
}

function holdScrolling(box) {
  const whole = box === document.scrollingElement;
  const depth = (item) => item.getBoundingClientRect().top - (whole ? 0 : box.getBoundingClientRect().top);
  const own = (item) => !item.querySelector("[data-key]") && (item.closest(".long") ?? document.scrollingElement) === box;
  const items = [...box.querySelectorAll("[data-key]")].filter(own).map((item) => [item, depth(item)]);
  const onward = items.filter(([item, top]) => top + item.offsetHeight > 0).sort((one, other) => one[1] - other[1]);
  return () => {
    const [item, top] = onward.find(([item]) => item.isConnected) ?? [];
    if (item) box.scrollTop += depth(item) - top;
  };
}

// A story grows at its end. A reader who is there, and has selected nothing, is taken along.
function holdStory(box) {
  const atEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 2;
  return atEnd && getSelection().isCollapsed ? () => box.scrollTo(0, box.scrollHeight) : holdScrolling(box);
}

function show(page) {
  const restorers = [holdSelection(), ...[...document.querySelectorAll(".long")].map(holdStory)];
  if (scrollY) restorers.push(holdScrolling(document.scrollingElement));
  document.title = page.title;
  for (const id of ["live", "count"]) patch(document.getElementById(id), page.getElementById(id));
  for (const restore of restorers) restore();
}

// Why the page could not be brought up to date, or nothing.
async function refresh() {
  let response, page;
  try {
    response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE) });
    page = new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    return GONE;
  }
  if (!response.ok) return (page.querySelector("[role=alert]") ?? page.body).textContent.trim();
  if (document.querySelector("#live.failure")) location.reload();
  else show(page);
}

async function keepCurrent() {
  const trouble = await refresh();
  const said = document.querySelector("#live.failure [role=alert]")?.textContent.trim();
  const notice = trouble && trouble !== said ? `This page is out of date. ${trouble}` : "";
  const stale = document.getElementById("stale");
  if (stale.textContent !== notice) stale.textContent = notice;
  setTimeout(keepCurrent, PAUSE);
}

for (const box of document.querySelectorAll(".long")) box.scrollTo(0, box.scrollHeight);
if (document.getElementById("live")) setTimeout(keepCurrent, PAUSE);
