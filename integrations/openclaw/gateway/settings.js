// Settings that point the gateway and the daemon at the fakes, and at nothing else.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { BOT_TOKEN, SIGNING_SECRET } from "./fake-slack.js";
import { HOME } from "./programs.js";

/** Whether the OpenClaw under test is 2026.8 or later, whose settings and flags differ. */
export const SQLITE_ERA = process.env.GATEWAY_VERSION.localeCompare("2026.8", "en", { numeric: true }) >= 0;

const GATEWAY_CONFIG = join(HOME, ".openclaw/openclaw.json");

function editGatewayConfig(edit) {
  const config = JSON.parse(readFileSync(GATEWAY_CONFIG, "utf8"));
  edit(config);
  writeFileSync(GATEWAY_CONFIG, JSON.stringify(config, null, 2));
}

export function configureGateway({ port, model }) {
  const provider = {
    api: "openai-completions",
    baseUrl: `${model.url}/v1`,
    apiKey: "fake",
    models: [{ id: "recorder", name: "recorder", contextWindow: 500_000, maxTokens: 1000 }],
  };
  editGatewayConfig((config) => {
    config.gateway = { mode: "local", bind: "loopback", port, auth: { mode: "token", token: "fake-gateway-token" } };
    config.gateway.controlUi = { enabled: false };
    config.logging = { file: join(HOME, "gateway.jsonl") };
    config.update = { checkOnStart: false };
    config.discovery = { mdns: { mode: "off" } };
    config.models = { mode: "replace", providers: { local: provider } };
    config.models[SQLITE_ERA ? "catalogRefresh" : "pricing"] = { enabled: false };
    // Only a Slack message may start a turn, so that every model request has a known cause.
    config.cron = { enabled: false };
    config.agents = { defaults: { model: "local/recorder", skipBootstrap: true, heartbeat: { every: "0m" } } };
    config.plugins.slots = { memory: "none" };
    config.plugins.allow = ["slack"];
    // Tool search would keep the MCP tools' names out of the request.
    if (SQLITE_ERA) config.tools = { toolSearch: false };
    const slack = { mode: "http", botToken: BOT_TOKEN, signingSecret: SIGNING_SECRET, streaming: { mode: "off" } };
    config.channels = { slack: { ...slack, enabled: true, groupPolicy: "open", dmPolicy: "open", allowFrom: ["*"] } };
  });
}

export function configurePlugin(settings) {
  editGatewayConfig((config) => {
    config.plugins.entries.threadmend.config = settings;
  });
}

/** Leaves the data folder at its default, where the plugin looks for the token. */
export function configureDaemon({ port, slack }) {
  const folder = join(HOME, ".config/threadmend");
  mkdirSync(folder, { recursive: true });
  writeFileSync(
    join(folder, "config.toml"),
    `[server]
listen = "127.0.0.1:${port}"

[[slack]]
base_url = "${slack.url}"
file_origins = ["${slack.url}"]
requests_per_minute = 6000
`,
  );
}
