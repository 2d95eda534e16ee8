// What is on show lives in the address, so that links, reloading and the back button work.

export function currentRoute() {
  const [path, query] = location.hash.slice(2).split("?");
  return { page: path || "overview", query: Object.fromEntries(new URLSearchParams(query)) };
}

export function link(page, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null));
  return `#/${page}${given.size ? `?${given}` : ""}`;
}

export function linkHere(changes) {
  const { page, query } = currentRoute();
  return link(page, { ...query, ...changes });
}

export function go(changes) {
  location.hash = linkHere(changes);
}
