// What the page shows is in the fragment of its address, which no request and no log carries.

/**
 * @param {"sql" | "lookup"} view
 * @param {Record<string, string>} parameters
 */
export const linkTo = (view, parameters) => `#${view}?${new URLSearchParams(parameters)}`;

export function currentAddress() {
  const [view, ...rest] = location.hash.slice(1).split("?");
  return { view, parameters: new URLSearchParams(rest.join("?")) };
}
