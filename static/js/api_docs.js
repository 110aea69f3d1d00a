// Draws the API's reference with Swagger UI, which must ask no other site for anything.
"use strict";

const dark = matchMedia("(prefers-color-scheme: dark)");
dark.onchange = () => document.documentElement.classList.toggle("dark-mode", dark.matches);
dark.onchange();

const reference = document.getElementById("reference");
// Each route shows its own schemas, so they are not listed again.
SwaggerUIBundle({ domNode: reference, url: reference.dataset.url, defaultModelsExpandDepth: -1, validatorUrl: null });
