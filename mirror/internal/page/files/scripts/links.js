// Keeps all that a reader chooses in the page's address, so that any view can be shared.

/** @param {Record<string, string | undefined>} query Empty values are left out. */
export function linkTo(query) {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, value]] : []));
  return `?${new URLSearchParams(given)}`.replaceAll("%2F", "/").replaceAll("%40", "@");
}

/**
 * Changes the address without adding to the history, as a search does at each key.
 * @param {Record<string, string | undefined>} query
 */
export function remember(query) {
  history.replaceState(null, "", linkTo(query));
  shownQuery = location.search;
}

/** @type {string | undefined} */
let shownQuery;

/**
 * Calls show now, and whenever a link or the history leads to another view.
 * @param {(query: URLSearchParams) => void} show
 */
export function onNavigation(show) {
  const follow = () => {
    if (location.search === shownQuery) return; // only the place within a README has changed
    shownQuery = location.search;
    show(new URLSearchParams(location.search));
  };
  addEventListener("popstate", follow);
  addEventListener("click", (event) => {
    const link = event.target instanceof Element ? event.target.closest("a[href^='?']") : null;
    if (!link || event.button !== 0 || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    history.pushState(null, "", link.getAttribute("href"));
    follow();
    document.querySelector("main")?.focus({ preventScroll: true });
    scrollTo(0, 0);
  });
  returnFromSignIn();
  follow();
}

/** Goes on to the view that the reader had asked for when they were told to sign in. */
function returnFromSignIn() {
  try {
    const wanted = sessionStorage.getItem("view");
    sessionStorage.removeItem("view");
    if (wanted && ["", "?token"].includes(location.search)) history.replaceState(null, "", wanted);
  } catch {
    // A browser that blocks storage starts at the first view.
  }
}
