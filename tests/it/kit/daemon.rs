//! The real daemon, as a child process.

use std::process::Stdio;

use reqwest::{Client, Method, RequestBuilder};
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    process::{Child, Command},
    task::JoinHandle,
};

use super::{Rig, eventually};

pub const WRITE_TOKEN: &str = "write-token-for-tests";
pub const READ_TOKEN: &str = "read-token-for-tests";

pub struct Daemon {
    child: Child,
    pub url: String,
    client: Client,
    log: JoinHandle<String>,
}

impl Rig {
    /// Gives the daemon once its start-up pass is done.
    pub async fn daemon(&self) -> Daemon {
        let daemon = Daemon::spawn(self.command(&["run", "--log-format", "json"])).await;
        daemon.ready().await;
        daemon
    }
}

impl Daemon {
    pub async fn spawn(mut command: Command) -> Self {
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let (mut stderr, mut log) = (BufReader::new(child.stderr.take().unwrap()), String::new());
        while !log.contains("the web page is at ") {
            assert_ne!(
                stderr.read_line(&mut log).await.unwrap(),
                0,
                "the daemon ended: {log}"
            );
        }
        let url = format!(
            "http://{}",
            log.rsplit("http://")
                .next()
                .unwrap()
                .split('/')
                .next()
                .unwrap()
        );
        let log =
            tokio::spawn(
                async move { stderr.read_to_string(&mut log).await.map(|_| log).unwrap() },
            );
        Self {
            child,
            url,
            client: Client::builder()
                .no_proxy()
                .redirect(reqwest::redirect::Policy::none())
                .build()
                .unwrap(),
            log,
        }
    }

    pub async fn ready(&self) {
        eventually("the daemon is ready", async || {
            self.request(Method::GET, "/readyz")
                .send()
                .await
                .unwrap()
                .status()
                == 200
        })
        .await;
    }

    pub fn request(&self, verb: Method, path: &str) -> RequestBuilder {
        self.client.request(verb, format!("{}{path}", self.url))
    }

    pub async fn get(&self, path: &str) -> reqwest::Response {
        self.request(Method::GET, path)
            .bearer_auth(READ_TOKEN)
            .send()
            .await
            .unwrap()
    }

    pub fn post(&self, method: &str, params: &Value) -> RequestBuilder {
        self.request(Method::POST, &format!("/v1/{method}"))
            .bearer_auth(WRITE_TOKEN)
            .json(params)
    }

    pub async fn call(&self, method: &str, params: Value) -> Value {
        let result: Value = self
            .post(method, &params)
            .send()
            .await
            .unwrap()
            .json()
            .await
            .unwrap();
        assert!(result.get("error").is_none(), "{method}: {result}");
        result
    }

    /// `kill -9`
    pub async fn kill(mut self) {
        self.child.kill().await.unwrap();
    }

    pub async fn signal(&self, signal: &str) {
        let script = format!("kill -s {signal} {}", self.child.id().unwrap());
        assert!(
            Command::new("sh")
                .args(["-c", &script])
                .status()
                .await
                .unwrap()
                .success()
        );
    }

    /// How many files and sockets it has open.
    pub fn open_files(&self) -> usize {
        std::fs::read_dir(format!("/proc/{}/fd", self.child.id().unwrap()))
            .unwrap()
            .count()
    }

    /// Sends a signal, and gives the exit status and the log.
    pub async fn stop(mut self, signal: &str) -> (Option<i32>, String) {
        self.signal(signal).await;
        (
            self.child.wait().await.unwrap().code(),
            self.log.await.unwrap(),
        )
    }
}
