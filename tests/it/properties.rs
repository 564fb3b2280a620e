//! Seeded properties of the backfill and of paging.

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};
use threadmend::Paging;

use crate::kit::{Who::*, *};

fn run(test: impl Future<Output = ()>) {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap()
        .block_on(test);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_history_is_the_root_and_peoples_messages_each_once(
        platform in prop::sample::select(&PLATFORMS[..]),
        authors in prop::collection::vec(prop::sample::select(&[Ines, Kofi, Ours, OtherBot][..]), 1..30),
        (page_size, newest_first, root_once) in (1..12_usize, any::<bool>(), any::<bool>()),
        first_sync_at: prop::sample::Index,
        cursor: Option<prop::sample::Index>,
    ) {
        run(async {
            let mut rig = Rig::on_folder().await;
            rig.server.set_paging(Paging::of(page_size).newest_first(newest_first).root_once(root_once));
            let mut chat = rig.start(platform, authors[0], "root");
            for (number, &who) in authors.iter().enumerate().skip(1) {
                chat.post(who, &format!("message {number}"));
                if number == first_sync_at.index(authors.len()) {
                    rig.sync(&chat).await;
                }
            }
            if let Some(cursor) = cursor.filter(|_| first_sync_at.index(authors.len()) > 0) {
                rig.set_cursor(&cursor.get(&chat.posts).id).await;
            }
            let path = rig.transcript(&rig.sync(&chat).await);
            let written = std::fs::read(&path).unwrap();
            assert_eq!(rig.said(&chat).await, chat.expected());
            rig.sync(&chat).await;
            rig.sync_full(&chat).await;
            assert_eq!(std::fs::read(&path).unwrap(), written);
        });
    }

    #[test]
    fn paging_with_before_yields_the_whole_family(turns_per_session in prop::collection::vec(0..4_usize, 1..45), limit in 1..40_usize) {
        run(async {
            let rig = Rig::on_folder().await;
            let (chat, mut expected) = (rig.start(Platform::Slack, Ines, "root"), Vec::new());
            let reset = async || rig.on(&chat, "sessions.reset", json!({ "sessionKey": "key" })).await;
            let commit = async |texts: &[String]| {
                let turns: Vec<Value> = texts.iter().map(|text| json!({ "role": "assistant", "content": text })).collect();
                rig.on(&chat, "turn.commit", json!({ "sessionKey": "key", "turns": turns })).await
            };
            for (session, &turns) in turns_per_session.iter().enumerate() {
                reset().await;
                expected.extend((0..turns).map(|turn| format!("{session}.{turn}")));
                commit(&expected[expected.len() - turns..]).await;
            }
            let (mut found, mut before) = (Vec::new(), Value::Null);
            for number in 0.. {
                let page = rig.call("chat.history", json!({ "sessionKey": "key", "includeFamily": true, "limit": limit, "before": before })).await;
                found.splice(0..0, texts(&page));
                before = page["before"].clone();
                assert_eq!(page["hasMore"], before.is_string());
                if before.is_null() {
                    break;
                } else if number == 0 {
                    // The bot goes on while someone pages.
                    commit(&["too new".into()]).await;
                    reset().await;
                }
            }
            assert_eq!(found, expected);
        });
    }
}
