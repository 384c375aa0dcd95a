// Runs oidc-provider on a free port of loopback, and prints its URL. The client's
// redirect URIs follow on standard input, since they depend on a server that needs that URL.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { json } from "node:stream/consumers";
import { pathToFileURL } from "node:url";

const [library, certFile, keyFile] = process.argv.slice(2);
const { default: Provider } = await import(pathToFileURL(library));

const server = createServer({ cert: readFileSync(certFile), key: readFileSync(keyFile) });
await once(server.listen(0, "127.0.0.1"), "listening");
const issuer = `https://127.0.0.1:${server.address().port}`;

const handler = json(process.stdin).then(({ clients, groups }) => new Provider(issuer, {
  clients,
  claims: { openid: ["sub"], email: ["email", "email_verified"], groups: ["groups"] },
  findAccount: (_, name) => ({
    accountId: name,
    claims: () => ({ sub: name, email: `${name}@example.test`, email_verified: true, groups: groups[name] ?? [] }),
  }),
}).callback());
server.on("request", async (request, response) => (await handler)(request, response));
console.log(`listening at ${issuer}/`);
