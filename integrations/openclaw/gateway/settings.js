// Settings that point the gateway and the daemon at the fakes, and at nothing else.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { ENV, HOME } from "./programs.js";
import { BOT_TOKEN, SIGNING_SECRET } from "./slack.js";

/** Whether the OpenClaw under test is 2026.8 or later, whose settings and flags differ. */
export const SQLITE_ERA = process.env.GATEWAY_VERSION.localeCompare("2026.8", "en", { numeric: true }) >= 0;

function editGatewayConfig(edit) {
  const file = join(ENV.OPENCLAW_STATE_DIR ?? join(HOME, ".openclaw"), "openclaw.json");
  const config = existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : { plugins: {} };
  edit(config);
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, JSON.stringify(config, null, 2));
}

export function configureGateway({ port, model }) {
  const provider = {
    api: "openai-completions",
    baseUrl: `${model.url}/v1`,
    apiKey: "fake",
    models: [{ id: "recorder", name: "recorder", input: ["text", "image"], contextWindow: 500_000, maxTokens: 1000 }],
  };
  editGatewayConfig((config) => {
    config.gateway = { mode: "local", bind: "loopback", port, auth: { mode: "token", token: "fake-gateway-token" } };
    config.gateway.controlUi = { enabled: false };
    config.logging = { file: join(HOME, "gateway.jsonl") };
    config.update = { checkOnStart: false };
    config.discovery = { mdns: { mode: "off" } };
    config.models = { mode: "replace", providers: { local: provider } };
    config.models[SQLITE_ERA ? "catalogRefresh" : "pricing"] = { enabled: false };
    // Only a test's message may start a turn, so that every model request has a known cause.
    config.cron = { enabled: false };
    config.agents = { defaults: { model: "local/recorder", skipBootstrap: true, heartbeat: { every: "0m" } } };
    config.plugins.slots = { memory: "none" };
    // Tool search would keep the MCP tools' names out of the request.
    if (SQLITE_ERA) config.tools = { toolSearch: false };
  });
}

export function connectSlack() {
  editGatewayConfig((config) => {
    config.plugins.allow = ["slack"];
    const slack = { mode: "http", botToken: BOT_TOKEN, signingSecret: SIGNING_SECRET, streaming: { mode: "off" } };
    config.channels = { slack: { ...slack, enabled: true, groupPolicy: "open", dmPolicy: "open", allowFrom: ["*"] } };
  });
}

export function configurePlugin(settings) {
  editGatewayConfig((config) => {
    config.plugins.entries.threadmend.config = settings;
  });
}

/** The default data folder is where the plugin looks for the token. */
export function configureDaemon({ port, slack, channels = [], dataDir = "~/.local/share/threadmend" }) {
  const file = ENV.THREADMEND_CONFIG ?? join(HOME, ".config/threadmend/config.toml");
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(
    file,
    `data_dir = "${dataDir}"

[server]
listen = "127.0.0.1:${port}"

[[slack]]
base_url = "${slack.url}"
file_origins = ["${slack.url}"]
requests_per_minute = 6000
channels = ${JSON.stringify(channels)}
`,
  );
}
