//! `kill -9` on the real daemon while bots commit. `KILLS=500` makes a long run of it.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicUsize, Ordering},
};

use serde_json::{Value, json};

use crate::kit::{Who::*, *};

const BOTS: usize = 4;
const KILLS_PER_STORE: u64 = 10;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_acknowledged_commit_survives_kill_9_once() {
    let kills = how_many("KILLS", KILLS_PER_STORE);
    for round in 0..kills.div_ceil(KILLS_PER_STORE) {
        kill_repeatedly(fastrand::Rng::with_seed(round)).await;
    }
}

async fn kill_repeatedly(mut rng: fastrand::Rng) {
    let rig = Rig::with(Settings {
        sync: "poll_interval = '5ms'",
        ..Settings::default()
    })
    .await;
    let mut chats = PLATFORMS.map(|platform| rig.start(platform, Ines, "root"));
    let mut acknowledged = Vec::new();
    for kill in 0..KILLS_PER_STORE {
        chats
            .iter_mut()
            .for_each(|chat| _ = chat.post(Kofi, &format!("before kill {kill}")));
        let (daemon, done) = (
            Daemon::spawn(rig.command(&["run"])).await,
            AtomicUsize::new(0),
        );
        let commit = |bot: usize, number: usize| {
            let (name, padding) = (
                format!("{kill}.{bot}.{number}"),
                " ".repeat(number % 3 * 9000),
            );
            let turns = json!([{ "role": "user", "content": format!("{name}{padding}") }, { "role": "assistant", "content": name }]);
            (
                name.clone(),
                daemon.post(
                    "turn.commit",
                    &json!({ "thread": chats[bot % 2].name(), "idempotencyKey": name, "turns": turns }),
                ),
            )
        };
        let requests: Vec<Vec<_>> = (0..BOTS)
            .map(|bot| (0..12).map(|number| commit(bot, number)).collect())
            .collect();
        let (progress, moment) = (tokio::sync::Notify::new(), rng.usize(1..30));
        let bot = async |requests: Vec<(String, reqwest::RequestBuilder)>| {
            let mut names = Vec::new();
            for (name, request) in requests {
                let Ok(response) = request.send().await else {
                    break;
                };
                assert_eq!(response.status(), 200);
                names.push(name);
                if done.fetch_add(1, Ordering::Relaxed) == moment {
                    progress.notify_one();
                }
            }
            names
        };
        let killer = async {
            progress.notified().await;
            daemon.kill().await;
        };
        let (names, ()) = tokio::join!(
            futures::future::join_all(requests.into_iter().map(bot)),
            killer
        );
        acknowledged.extend(names.concat());
    }

    let mut turns: BTreeMap<String, usize> = BTreeMap::new();
    for chat in &chats {
        rig.sync(chat).await;
        let (adopted, recorded): (Vec<Value>, Vec<Value>) = rig
            .history(chat)
            .await
            .into_iter()
            .partition(|message| message["origin"]["adopted"] == true);
        assert_eq!(
            adopted.iter().map(text_of).collect::<Vec<_>>(),
            chat.expected()
        );
        recorded
            .iter()
            .for_each(|turn| *turns.entry(text_of(turn).trim().to_owned()).or_default() += 1);
    }
    assert!(
        turns.values().all(|&count| count == 2),
        "a commit is halved or doubled: {turns:?}"
    );
    assert!(
        acknowledged.iter().all(|name| turns.contains_key(name)),
        "a commit is lost"
    );
}
