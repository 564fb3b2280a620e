//! Accepts connections, within limits on their number and on the time for headers.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use axum::{
    Router,
    http::{HeaderValue, header::CONNECTION},
    middleware::map_response,
    response::Response,
};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::GracefulShutdown,
    service::TowerToHyperService,
};
use tokio::{
    net::{TcpListener, TcpSocket},
    sync::Semaphore,
};

/// With the requests and downloads of `http::SharedByAccounts` and the files of the blocking
/// threads, these fit the usual limit of 1024 open files. Further connections wait in the kernel's
/// queue.
const MOST_CONNECTIONS: usize = 448;
const WAITING_CONNECTIONS: u32 = 4096;
/// It also closes a connection that is idle for this long.
const HEADER_TIME: Duration = Duration::from_secs(10);
/// How long requests in flight may take to finish at a stop.
const GRACE: Duration = Duration::from_secs(4);

pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(WAITING_CONNECTIONS)
}

/// While every place is taken, each answer closes its connection. Otherwise busy callers would keep
/// their places for ever, and those in the kernel's queue would get no answer.
fn taking_turns(router: Router, places: Arc<Semaphore>) -> Router {
    router.layer(map_response(move |mut response: Response| {
        if places.available_permits() == 0 {
            response
                .headers_mut()
                .insert(CONNECTION, HeaderValue::from_static("close"));
        }
        std::future::ready(response)
    }))
}

pub async fn serve(listener: TcpListener, router: Router, stop: impl Future<Output = ()>) {
    let graceful = GracefulShutdown::new();
    let places = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    let router = taking_turns(router, places.clone());
    let accept = async {
        while let Ok(place) = places.clone().acquire_owned().await {
            let stream = match listener.accept().await {
                Ok((stream, _)) => stream,
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(200)).await;
                    continue;
                }
            };
            stream.set_nodelay(true).ok();
            let connection = http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(HEADER_TIME)
                .serve_connection(
                    TokioIo::new(stream),
                    TowerToHyperService::new(router.clone()),
                );
            let connection = graceful.watch(connection);
            tokio::spawn(async move { drop((connection.await, place)) });
        }
    };
    tokio::select! {
        () = accept => {}
        () = stop => {}
    }
    drop(listener);
    tokio::time::timeout(GRACE, graceful.shutdown()).await.ok();
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test]
    async fn an_answer_closes_its_connection_only_while_every_place_is_taken() {
        let places = Arc::new(Semaphore::new(1));
        let service = TowerToHyperService::new(taking_turns(Router::new(), places.clone()));
        let closes = async || {
            let request = axum::extract::Request::new(axum::body::Body::empty());
            let response = hyper::service::Service::call(&service, request)
                .await
                .unwrap();
            response
                .headers()
                .get(CONNECTION)
                .is_some_and(|value| value == "close")
        };
        assert!(!closes().await);
        let _place = places.acquire().await.unwrap();
        assert!(closes().await);
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_that_never_finishes_its_headers_is_dropped() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut client = tokio::net::TcpStream::connect(listener.local_addr().unwrap())
            .await
            .unwrap();
        tokio::spawn(serve(listener, Router::new(), std::future::pending()));
        let start = tokio::time::Instant::now();
        client
            .write_all(b"GET /healthz HTTP/1.1\r\nHost:")
            .await
            .unwrap();
        client.read_to_end(&mut Vec::new()).await.ok();
        assert_eq!(start.elapsed().as_secs(), HEADER_TIME.as_secs());
    }
}
