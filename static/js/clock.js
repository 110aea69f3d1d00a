// Keeps countdowns ticking, by the server's clock. portal/template_tags.py writes their first text.
"use strict";

{
  const UNITS = [["d", 86400], ["h", 3600], ["m", 60], ["s", 1]];
  const skew = Date.parse(document.body.dataset.now) - Date.now();

  const duration = (seconds) => {
    const parts = [];
    let rest = Math.max(Math.floor(seconds), 0);
    for (const [unit, length] of UNITS) {
      const count = Math.floor(rest / length);
      rest %= length;
      if (count || parts.length) parts.push(count ? count + unit : "");
    }
    return parts.slice(0, 2).join(" ").trim() || "0s";
  };

  const ago = (seconds) => (seconds < 60 ? "just now" : `${duration(seconds).split(" ")[0]} ago`);

  setInterval(() => {
    for (const time of document.querySelectorAll("time[data-clock]")) {
      const ahead = (Date.parse(time.dateTime) - Date.now() - skew) / 1000;
      const text = time.dataset.clock === "until" ? duration(ahead) : ago(-ahead);
      if (time.textContent !== text) time.textContent = text;
    }
  }, 1000);
}
