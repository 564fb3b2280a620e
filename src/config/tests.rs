use super::*;

fn parse(text: &str) -> Result<Config> {
    Config::parse(
        text,
        Path::new("/etc/bot"),
        Env::new([("HOME".into(), "/home/bot".into())]),
    )
}

#[test]
fn the_example_file_shows_the_defaults() {
    let is_setting = |line: &&str| {
        let is_off_by_default = [
            "signing_secret",
            "app_token",
            "max_age",
            "token_file",
            "store =",
            "advertise",
        ]
        .iter()
        .any(|key| line.contains(key));
        line.contains(" = ") && !is_off_by_default
    };
    let uncommented = EXAMPLE
        .lines()
        .map(|line| line.strip_prefix("# ").filter(is_setting).unwrap_or(line));
    let example = uncommented
        .map(|line| line.replace("# [[", "[["))
        .collect::<Vec<_>>()
        .join("\n");
    let defaults = parse(
        "[[slack]]\n[[discord]]\n[[matrix]]\nbase_url = 'https://matrix.example.org'\nbots = []",
    )
    .unwrap();
    assert_eq!(
        format!("{:#?}", parse(&example).unwrap()),
        format!("{defaults:#?}")
    );
    assert_eq!(
        defaults.data_dir,
        Path::new("/home/bot/.local/share/threadmend")
    );
}

#[test]
fn relative_paths_start_at_the_files_folder() {
    let config = parse("data_dir = 'data'\nopenclaw_dir = ''").unwrap();
    assert_eq!(
        (config.data_dir, config.openclaw_dir),
        ("/etc/bot/data".into(), None)
    );
}

#[test]
fn a_wrong_key_or_value_is_named() {
    for (text, named) in [
        ("[sync]\npol_interval = '1s'", "line 2: sync.pol_interval"),
        ("[sync]\npoll_interval = '0s'", "sync.poll_interval"),
        ("[sync]\nfollow_for = 30", "sync.follow_for"),
        ("[sync]\nfollow_for = 30d", "follow_for"),
        ("[server]\nlisten = '7411'", "server.listen"),
        ("agent = '../up'", "agent"),
        ("[slack]\nname = 'a'", "[[slack]]"),
        ("[[slack]]\n[[slack]]", "slack[1].name"),
        (
            "[[slack]]\nbase_url = 'https://slack.com/api/'",
            "leave /api off",
        ),
        (
            "[[discord]]\nbase_url = 'https://discord.com/api/v10'",
            "leave /api/v10 off",
        ),
        ("[admission]\ntrusted_users = ['@Bo']", "@Bo"),
        (
            "[admission]\nallow_bots = ['Deploy bot']",
            "admission.allow_bots",
        ),
        ("[[slack]]\nself_ids = ['mender']", "slack[0].self_ids"),
        ("[sync]\nwindow = 0", "sync.window"),
        ("[[slack]]\nchannels = ['#ops']", "slack[0].channels"),
        ("[[slack]]\nrequests_per_minute = 0", "requests_per_minute"),
        ("[[slack]]\ngateway = true", "slack[0].gateway"),
        (
            "[[discord]]\nbase_url = 'discord.com'",
            "discord[0].base_url",
        ),
    ] {
        let error = parse(text).unwrap_err().to_string();
        assert!(error.contains(named), "{error}");
    }
}

#[test]
fn a_pasted_token_is_not_repeated() {
    for text in [
        "[[slack]]\ntoken_env = 'xoxb-123'",
        "[[slack]]\ntoken = 'xoxb-123'",
        "[[slack]]\ntoken_env = xoxb-123",
    ] {
        assert!(!parse(text).unwrap_err().to_string().contains("xoxb-123"));
    }
}

#[test]
fn a_file_with_a_bom_and_crlf_reads_as_a_clean_one() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(
        &file,
        "\u{feff}agent = ' ops '\r\n\r\n[[discord]]\r\nchannels = [123]  \r\n",
    )
    .unwrap();
    let config = Config::load(Some(file.path()), Env::default()).unwrap();
    assert_eq!(
        (
            config.agent.as_str(),
            config.accounts[1].config.channels.clone()
        ),
        ("ops", vec!["123".to_owned()])
    );
}

#[test]
fn openclaws_folder_follows_its_home_and_a_profile_that_exists() {
    let home = tempfile::tempdir().unwrap();
    std::fs::create_dir(home.path().join(".openclaw-work")).unwrap();
    for (profile, folder) in [("work", ".openclaw-work"), ("other", ".openclaw")] {
        let variables = [
            ("OPENCLAW_HOME", home.path().to_str().unwrap()),
            ("OPENCLAW_PROFILE", profile),
        ];
        let env = Env::new(variables.map(|(name, value)| (name.into(), value.into())));
        let config = Config::parse("data_dir = 'data'", Path::new("/etc/bot"), env).unwrap();
        assert_eq!(config.openclaw_dir, Some(home.path().join(folder)));
    }
}
