// Light or dark: as the reader last chose, or else as the system prefers. It runs before the body is drawn.
"use strict";

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function setTheme(dark) {
  document.documentElement.classList.toggle("dark", dark);
  dispatchEvent(new Event("themechange"));
}

// A browser may forbid storage. The choice then lasts until the page is left.
function storedTheme(choice) {
  try {
    if (choice) localStorage.setItem("jitterscope-theme", choice);
    return localStorage.getItem("jitterscope-theme");
  } catch {
    return null;
  }
}

function switchTheme() {
  const dark = !document.documentElement.classList.contains("dark");
  storedTheme(dark ? "dark" : "light");
  setTheme(dark);
}

prefersDark.onchange = () => setTheme(storedTheme() ? storedTheme() === "dark" : prefersDark.matches);
prefersDark.onchange();
