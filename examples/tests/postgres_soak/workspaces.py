"""A Slack with many workspaces, each of which has its own token and sees only its own channel."""

from harness.fake_slack import FakeSlack, SlackError, channel_of

ROOT = "The disk of db-2 is filling up"
TEAMS = [f"T1TEAM{number:03}" for number in range(200)]
THREADS_IN_EACH = 2


def token_of(team):
    return f"xoxb-{team}"


class Workspaces(FakeSlack):
    def __init__(self):
        super().__init__()
        self._team_of, self.threads = {}, []
        self._teams_by_token = {token_of(team): team for team in TEAMS}
        for team in TEAMS:
            channel = self.new_channel()
            self._team_of[channel.id] = team
            roots = [self.store(channel, "Kofi", ROOT) for _ in range(THREADS_IN_EACH)]
            self.threads += [self.thread_under(channel, root) for root in roots]

    def name_of(self, place):
        return super().name_of(place).replace("slack:", f"slack@{self.team_for(place)}:")

    def team_for(self, place):
        return self._team_of[channel_of(place).id]

    def accepts(self, token):
        return token in self._teams_by_token or super().accepts(token)

    async def answer(self, method, params, token):
        team = self._teams_by_token.get(token)
        if "channel" in params and self._team_of.get(params["channel"]) != team:
            raise SlackError("channel_not_found")
        body = await super().answer(method, params, token)
        if method == "users.conversations":
            body["channels"] = [it for it in body["channels"] if self._team_of[it["id"]] == team]
        return body | {"team_id": team} if method == "auth.test" and team else body
