// The API reference: Swagger UI on openapi.json, with examples that work on this server.

import { call, keyHeader } from "./lib/api.js";
import { byId, fill } from "./lib/dom.js";
import { fitExamples } from "./lib/examples.js";
import { askForKey } from "./parts/key.js";
import { errorNotice } from "./parts/notice.js";
import { themeButton } from "./parts/theme.js";

let viewer;

async function load() {
  try {
    const spec = await call({ path: "openapi.json" });
    spec.servers = [{ url: document.baseURI.replace(/\/$/, "") }];
    // The document needs no key, but the names of the tokenizers do.
    await fitExamples(spec).catch((error) => error.code === "unauthorized" && askForKey(load));
    fill(byId("problem"));
    if (viewer) viewer.specActions.updateSpec(JSON.stringify(spec));
    else viewer = draw(spec);
  } catch (error) {
    fill(byId("problem"), errorNotice(error, load));
  }
}

function draw(spec) {
  return SwaggerUIBundle({
    spec,
    domNode: byId("reference"),
    tryItOutEnabled: true,
    displayRequestDuration: true,
    defaultModelsExpandDepth: 0,
    requestInterceptor: (request) => ({ ...request, headers: { ...request.headers, ...keyHeader() } }),
    showMutatedRequest: false, // or the key would be in the curl command on show
    responseInterceptor(response) {
      if (response.status === 401) askForKey(load);
      return response;
    },
  });
}

byId("toolbar").append(themeButton((dark) => document.documentElement.classList.toggle("dark-mode", dark)));
load();
