/** The values that the template passes to the scripts: URLs, the CSRF token and the user's name. */
export const pageConfig = { ...document.getElementById("panel").dataset };

const { lang } = document.documentElement;

/** The locale for dates and numbers: the page's language, with the browser's region if it has one. */
export const locale = navigator.languages.find((tag) => new RegExp(`^${lang}-[A-Z]{2}$`).test(tag)) ?? lang;
