// Every step from a bare client to one that uses this server.
import { caller } from "./account.js";
import { clientRoot, root } from "./api.js";
import { publicHosts } from "./blocks.js";
import { element } from "./dom.js";
import { linkTo } from "./links.js";
import { status } from "./server.js";
import { awaiting, card, code, note, notice, snippet } from "./widgets.js";

/** @import { Child } from "./dom.js" */
/** @import { Certificate, Status } from "./server.js" */

/**
 * Quotes a word for a shell if it needs that.
 * @param {string} word
 */
const shellWord = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

/** @param {URL} address */
const serverFlag = (address) => `--server ${shellWord(address.href.replace(/\/$/, ""))}`;

/** @param {Status} status */
function configCommand({ hosts }) {
  const mirrored = hosts.filter((host) => !host.includes(":")).join(","); // no mirror can serve a registry with a port
  return `tfcache config --write ${serverFlag(clientRoot)}${mirrored && mirrored !== publicHosts.join(",") ? ` --allow-host ${shellWord(mirrored)}` : ""}`;
}

/** The short form, which names what else is needed. */
export function quickStart() {
  return element("section", { className: "quick-start", id: "quick-start" },
    element("div", {}, element("h1", {}, root.host), element("p", {}, "Providers and modules for OpenTofu and Terraform.")),
    awaiting(status.first(), (known) => {
      const needs = [known.certificate?.pem && "to trust its certificate", known.needs_token && "a token", root.protocol !== "https:" && "an HTTPS proxy in front of it"].filter(Boolean);
      return element("div", {}, snippet(configCommand(known)),
        note(needs.length > 0 && `You also need ${needs.join(", and ")}. `, element("a", { href: linkTo({ view: "setup" }) }, "See every step")));
    }));
}

export function setupView() {
  return awaiting(Promise.all([status.first(), caller]), ([known, { login }]) => element("div", { className: "stack narrow" },
    element("div", { className: "title" }, element("h1", {}, "Set up a client"), note("Do this once on each machine. Plain tofu and terraform then install from this server.")),
    root.protocol !== "https:" && notice("warn", "Clients take a mirror or a registry only over HTTPS. Open this page at the address of the proxy in front of this server."),
    element("ol", { className: "steps" },
      known.certificate?.pem && trustStep(known.certificate), known.needs_token && tokenStep(known, login ?? false), configStep(known), checkStep(known)),
    card("Or run through tfcache", note("This needs no change to the CLI config, writes complete lock files, and goes to the origins if this server is down."),
      snippet(`tfcache run ${serverFlag(root)} -- init`)),
    card("Publish your own", note("This needs a token with the scope ", code("publish:NAMESPACE"), "."),
      snippet(`tfcache publish module NAMESPACE/network/aws 1.0.0 ./network ${serverFlag(root)}`),
      snippet(`tfcache publish provider NAMESPACE/db 1.0.0 dist/ --key key.asc ${serverFlag(root)}`))));
}

/**
 * @param {string} title
 * @param {...Child} children
 */
const step = (title, ...children) => element("li", {}, card(title, ...children));

/** @param {Certificate} certificate */
function trustStep({ pem = "", fingerprint, trust_commands = {} }) {
  const download = element("a", { id: "certificate", href: `data:application/x-pem-file,${encodeURIComponent(pem)}`, download: "tfcache.pem" }, "Save it as tfcache.pem");
  return step("Trust its certificate",
    element("p", {}, "No authority has signed this server's certificate. ", download, ", and have its operator confirm the fingerprint:"),
    element("p", {}, code(fingerprint)),
    ...Object.entries({ linux: "Linux, in the folder that has the file. To make it last, put the full path in your shell's profile", darwin: "macOS", windows: "Windows" })
      .flatMap(([system, label]) => [note(label), snippet(trust_commands[system])]));
}

/**
 * @param {Status} status
 * @param {boolean} login
 */
function tokenStep({ token_variable }, login) {
  const block = snippet(`credentials ${JSON.stringify(clientRoot.host)} {\n  token = "YOUR TOKEN"\n}\n`, "credentials");
  return step(login ? "Sign in" : "Give the client a token",
    login && snippet(`tofu login ${shellWord(clientRoot.host)}`),
    login && note("Or ", code("terraform login"), ". It opens a browser, and keeps the token."),
    element("p", {}, login ? "For a machine, ask" : "Ask", " the server's operator for a token, and add it to ", code("~/.tofurc"), " or ", code("~/.terraformrc"), ":"),
    block, token_variable && note("Or put it in the variable ", code(token_variable), "."));
}

/** @param {Status} status */
function configStep(status) {
  return step("Point the client at this server",
    snippet(configCommand(status), "command"), note("This merges into your CLI config, and keeps a backup."),
    element("details", {}, element("summary", {}, "Without tfcache"),
      note("Paste this into ", code("~/.tofurc"), " or ", code("~/.terraformrc"), ". On Windows, that is ", code("tofu.rc"), " or ", code("terraform.rc"), " in ", code("%APPDATA%"), "."),
      snippet(status.client_config, "config")));
}

/** @param {Status} status */
function checkStep({ certificate }) {
  return step("Check it", snippet(`tfcache doctor ${serverFlag(clientRoot)}`),
    certificate && !certificate.pem && note(`The server's certificate is from ${certificate.issuer}. If a client says "unknown authority", add that authority to the machine's trust store.`));
}
