// The plugin's entry point.
import { connect } from "./client.js";
import { createHooks } from "./hooks.js";

export default {
  id: "threadmend",
  name: "threadmend",
  /** @param {import("./types.js").PluginApi} api */
  register(api) {
    const settings = api.pluginConfig ?? {};
    const hooks = createHooks(connect(settings), settings, (line) => api.logger.warn(`threadmend: ${line}`));
    api.on("message_received", hooks.message_received);
    api.on("before_prompt_build", hooks.before_prompt_build);
    api.on("agent_end", hooks.agent_end);
    api.on("session_end", hooks.session_end);
  },
};
