// Asks the browser for a passkey before sending a form that has data-passkey="create" or "get".
// The options are in the page or, on the sign-in page, at the form's own address.
"use strict";

async function passkeyOptions(form) {
  const inPage = document.getElementById("passkey-options");
  if (inPage) return Object.values(JSON.parse(inPage.textContent))[0].publicKey;

  const response = await fetch(form.action, { headers: { Accept: "application/json" } });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.message);
  return answer.request_options.publicKey;
}

async function askForPasskey(form) {
  const options = await passkeyOptions(form);
  if (form.dataset.passkey === "get") {
    return navigator.credentials.get({ publicKey: PublicKeyCredential.parseRequestOptionsFromJSON(options) });
  }
  // A passkey that the device keeps can sign in by itself. An older security key is still a second factor.
  options.authenticatorSelection.residentKey = "preferred";
  return navigator.credentials.create({ publicKey: PublicKeyCredential.parseCreationOptionsFromJSON(options) });
}

function whyNoPasskey(error) {
  if (error.name === "SecurityError" || !isSecureContext) return "Passkeys need the portal at a host name over HTTPS, or at localhost.";
  if (!window.PublicKeyCredential?.parseRequestOptionsFromJSON) return "This browser is too old for passkeys.";
  if (error.name === "InvalidStateError") return "This device already has a passkey for your account.";
  return error.name === "NotAllowedError" ? "No passkey was given. Try again." : error.message;
}

on("submit", "form[data-passkey]", async (form, event) => {
  if (event.defaultPrevented) return;
  event.preventDefault();
  clearErrors(form);
  try {
    form.elements.credential.value = JSON.stringify(await askForPasskey(form));
    form.submit();
  } catch (error) {
    underWay.delete(form);
    showError(form, whyNoPasskey(error));
  }
});
