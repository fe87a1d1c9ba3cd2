//! Serves `/metrics` and `/healthz` from what was read last, so that a scrape costs the API server nothing.

use std::collections::VecDeque;
use std::net::TcpListener;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Result;
use bytes::Bytes;
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::task::AbortHandle;

use crate::output::metrics;

/// Longer than a pass in which every request and wait runs out.
const HUNG: Duration = Duration::from_secs(900);

/// The most open connections. A further one closes the oldest, so idle clients cannot lock out a probe.
const MAX_CONNECTIONS: usize = 256;
/// The most bytes that a connection buffers, which also limits the request headers.
const MAX_BUFFER_BYTES: usize = 32 << 10;

pub struct Board {
    interval: Duration,
    gauges: Mutex<Option<(Instant, Bytes)>>,
    last_pass: Mutex<Instant>,
}

impl Board {
    pub fn new(interval: Duration) -> Self {
        Self { interval, gauges: Mutex::default(), last_pass: Mutex::new(Instant::now()) }
    }

    pub fn post(&self, read: Result<String>) {
        *self.gauges.lock().unwrap_or_else(PoisonError::into_inner) =
            read.ok().map(|text| (Instant::now(), text.into()));
    }

    pub fn note_pass(&self) {
        *self.last_pass.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
    }

    fn answer<B>(&self, request: &Request<B>) -> Response<Full<Bytes>> {
        let (status, body) = match request.uri().path() {
            _ if ![Method::GET, Method::HEAD].contains(request.method()) => {
                (StatusCode::METHOD_NOT_ALLOWED, Bytes::new())
            }
            "/metrics" => {
                let gauges = self.gauges.lock().unwrap_or_else(PoisonError::into_inner).clone();
                let fresh = gauges
                    .filter(|(read, _)| read.elapsed() < (3 * self.interval).max(Duration::from_secs(5)));
                (StatusCode::OK, fresh.map_or_else(|| metrics::nothing_read().into(), |(_, text)| text))
            }
            // An outage of the API server is no reason for a restart.
            "/healthz" => match self.last_pass.lock().unwrap_or_else(PoisonError::into_inner).elapsed() {
                quiet if quiet < HUNG + self.interval => (StatusCode::OK, "ok\n".into()),
                _ => (StatusCode::SERVICE_UNAVAILABLE, "no pass has ended for a long time\n".into()),
            },
            _ => (StatusCode::NOT_FOUND, "try /metrics or /healthz\n".into()),
        };
        let mut response = Response::new(Full::new(body));
        *response.status_mut() = status;
        response
            .headers_mut()
            .insert(header::CONTENT_TYPE, header::HeaderValue::from_static(prometheus::TEXT_FORMAT));
        response
    }
}

pub fn serve(listener: TcpListener, board: Arc<Board>) -> Result<JoinHandle<()>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    listener.set_nonblocking(true)?;
    let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
    let accept = async move {
        let mut connections = VecDeque::<AbortHandle>::new();
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                // As when the process has run out of files.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let board = board.clone();
            let service = service_fn(move |request| std::future::ready(Ok::<_, !>(board.answer(&request))));
            let connection = http1::Builder::new()
                .timer(TokioTimer::new())
                .max_buf_size(MAX_BUFFER_BYTES)
                .max_header_size(MAX_BUFFER_BYTES)
                .serve_connection(TokioIo::new(stream), service);
            connections.retain(|task| !task.is_finished());
            if connections.len() == MAX_CONNECTIONS {
                connections.pop_front().inspect(AbortHandle::abort);
            }
            connections.push_back(tokio::spawn(connection).abort_handle());
            // The new connection is served, and the aborted one closed, before the next is accepted.
            tokio::task::yield_now().await;
        }
    };
    Ok(thread::spawn(move || runtime.block_on(accept)))
}
