// Draws the API's reference with Swagger UI, which must ask no other site for anything.
"use strict";

const reference = document.getElementById("reference");
document.documentElement.classList.toggle("dark-mode", matchMedia("(prefers-color-scheme: dark)").matches);
SwaggerUIBundle({ domNode: reference, url: reference.dataset.url, deepLinking: true, validatorUrl: null });
