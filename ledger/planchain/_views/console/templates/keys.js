// A letter follows a link or goes to a field. None signs, so typing in the wrong window cannot approve a call.
addEventListener("keydown", (event) => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, textarea")) return;
  const target = [...document.querySelectorAll("[aria-keyshortcuts]")].find(
    (item) => item.getAttribute("aria-keyshortcuts") === event.key.toUpperCase(),
  );
  if (!target) return;
  event.preventDefault();
  if (target.matches("a")) target.click();
  else target.focus();
});
