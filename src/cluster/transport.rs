//! Sends requests to the API server, with deadlines and a few short retries.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use bytes::Bytes;
use http::{Method, StatusCode, header};
use http_body_util::BodyExt;
use kube::client::Body;
use serde_json::Value;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::{sleep, timeout};

use super::{connect, credentials, wire};
use crate::objects::{Timestamp, redact};
use crate::snapshot::Cause;
use crate::text;

/// Requests in flight at once. More gains little and crowds other clients.
const CONCURRENCY: usize = 16;
/// How long a server that has never answered is waited for.
const FIRST_CONTACT: Duration = Duration::from_secs(8);
/// How long a reply may stall, unless `--request-timeout` is given.
const SILENCE: Duration = Duration::from_secs(30);
const BACKOFFS: [Duration; 3] =
    [Duration::from_millis(100), Duration::from_millis(400), Duration::from_millis(1000)];
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(5);
pub const JSON: &str = "application/json";

pub struct Request {
    pub method: Method,
    pub path: String,
    pub accept: &'static str,
    pub body: Option<(&'static str, Bytes)>,
    /// Whether sending it twice does no harm, so that it can be retried.
    pub repeatable: bool,
}

impl Request {
    pub fn get(path: String) -> Self {
        Self { method: Method::GET, path, accept: JSON, body: None, repeatable: true }
    }

    pub fn write(method: Method, path: String, body: &Value) -> Self {
        let content_type = if method == Method::PATCH { "application/merge-patch+json" } else { JSON };
        Self {
            method,
            path,
            accept: JSON,
            body: Some((content_type, body.to_string().into())),
            repeatable: false,
        }
    }

    /// A POST that only asks, such as an access review.
    pub fn review(path: &str, body: &Value) -> Self {
        Self { repeatable: true, ..Self::write(Method::POST, path.into(), body) }
    }
}

pub struct Reply {
    pub status: StatusCode,
    pub body: Bytes,
    /// The server's `Warning` headers.
    warnings: Vec<String>,
    /// The body of the request, whose secrets the server may quote.
    sent: Bytes,
    /// The credentials of the request, which a server or a proxy may echo.
    credentials: Arc<[String]>,
    retry_after: Option<Duration>,
}

/// A reply that is not a success, in the server's own words.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub status: StatusCode,
    pub message: String,
    /// Whether it is about a named object, rather than about an API that is not served.
    pub names_object: bool,
}

impl Reply {
    fn wants_a_credential(&self) -> bool {
        let is_for_nobody =
            || wire::status(&self.body).is_some_and(|it| it.message.contains("User \"system:anonymous\""));
        self.status == StatusCode::UNAUTHORIZED || (self.status == StatusCode::FORBIDDEN && is_for_nobody())
    }

    pub fn warnings(&self) -> Vec<String> {
        self.warnings.iter().map(|warning| self.redacted(warning)).collect()
    }

    /// Hides the request's credentials and secrets in `message`, which comes from this reply.
    pub fn redacted(&self, message: &str) -> String {
        let message = &redact::hide_credentials(message, &self.credentials);
        redact::message(message, &serde_json::from_slice(&self.sent).ok().unwrap_or_default())
    }

    pub fn success(self) -> Result<Bytes, Refusal> {
        if self.status.is_success() {
            return Ok(self.body);
        }
        let status = wire::status(&self.body).filter(|status| !status.message.is_empty());
        let names_object = status.as_ref().is_some_and(|status| !status.details.name.is_empty());
        let message = status.map_or_else(
            || format!("the server answered {}", self.status),
            |status| self.redacted(&status.message),
        );
        Err(Refusal { status: self.status, message, names_object })
    }

    pub fn json(self) -> Result<Value, Refusal> {
        let status = self.status;
        let invalid = |error| Refusal {
            status,
            message: format!("the reply is not JSON: {error}"),
            names_object: false,
        };
        serde_json::from_slice(&self.success()?).map_err(invalid)
    }
}

impl Refusal {
    /// Whether the caller lacks a permission, as opposed to admission refusing the object.
    pub fn is_unauthorized(&self) -> bool {
        self.status == StatusCode::FORBIDDEN && self.message.contains(" is forbidden: User ")
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Refusal {}

impl From<Refusal> for Cause {
    fn from(refusal: Refusal) -> Self {
        match refusal.status {
            // The message goes on to repeat the query, which is listed beside it.
            StatusCode::FORBIDDEN => Self::Forbidden(match refusal.message.split_once(" is forbidden: ") {
                Some((_, why)) => format!("forbidden: {}", why.split(" in API group").next().unwrap_or(why)),
                None => refusal.message,
            }),
            _ => Self::Failed(refusal.message),
        }
    }
}

/// A client and the life of the credentials in it.
struct Session {
    client: kube::Client,
    credentials: Arc<[String]>,
    expires: Option<Timestamp>,
    renewable: bool,
    is_anonymous: bool,
    accepted: AtomicBool,
}

pub struct Transport {
    config: kube::Config,
    server: String,
    pub request_timeout: Option<Duration>,
    session: Mutex<Option<Arc<Session>>>,
    slots: Semaphore,
    has_answered: AtomicBool,
    pub is_unattended: bool,
    /// What to do where a credential is wanted and there is none.
    pub without_credential: &'static str,
}

enum Fault {
    /// Waiting again would only double the silence.
    TimedOut(Duration),
    Broken(anyhow::Error),
}

impl Transport {
    pub fn new(config: kube::Config, server: String, request_timeout: Option<Duration>) -> Self {
        let request_timeout = request_timeout.filter(|limit| !limit.is_zero());
        Self {
            config,
            server,
            request_timeout,
            session: Mutex::default(),
            slots: Semaphore::new(CONCURRENCY),
            has_answered: false.into(),
            is_unattended: false,
            without_credential: "check that the context's user exists and has one, and that the address is https://",
        }
    }

    /// An error means that the server cannot be used at all. Its refusals are replies.
    pub async fn send(&self, request: &Request) -> Result<Reply> {
        let _slot = self.slots.acquire().await?;
        let mut backoffs = BACKOFFS.into_iter();
        let mut rejected = None;
        loop {
            let session = self.session(rejected.take()).await?;
            let started = Instant::now();
            let outcome = self.attempt(&session, request).await;
            // Neither headers nor bodies, which hold credentials and secrets.
            let (status, bytes) =
                outcome.as_ref().ok().map(|reply| (reply.status.as_u16(), reply.body.len())).unzip();
            tracing::info!(
                status,
                bytes,
                ms = started.elapsed().as_millis(),
                "{} {}",
                request.method,
                request.path
            );
            let pause = match &outcome {
                Ok(reply) if session.is_anonymous && reply.wants_a_credential() => bail!(
                    "{} needs a credential, and the request had none: {}",
                    self.server,
                    self.without_credential
                ),
                Ok(reply) if reply.status == StatusCode::UNAUTHORIZED => {
                    // Credentials that never worked would be refused again.
                    if session.renewable && session.accepted.load(Ordering::Relaxed) {
                        rejected = Some(session);
                        continue;
                    }
                    bail!(
                        "{} rejected the credentials (401 Unauthorized); log in again and retry",
                        self.server
                    );
                }
                Ok(reply) => {
                    session.accepted.store(true, Ordering::Relaxed);
                    let passing = reply.status == StatusCode::TOO_MANY_REQUESTS
                        || (request.repeatable && reply.status.is_server_error());
                    passing
                        .then(|| backoffs.next())
                        .flatten()
                        .map(|backoff| reply.retry_after.unwrap_or(backoff))
                }
                Err(Fault::Broken(_)) if request.repeatable => backoffs.next(),
                Err(_) => None,
            };
            match pause {
                Some(pause) => sleep(pause.min(LONGEST_RETRY_AFTER)).await,
                None => return outcome.map_err(|fault| self.explain(fault)),
            }
        }
    }

    fn explain(&self, fault: Fault) -> anyhow::Error {
        let advice = "check the network or VPN, and the context";
        match fault {
            Fault::TimedOut(limit) => anyhow!(
                "{} did not answer within {}; {advice}, or raise --request-timeout",
                self.server,
                text::span(limit.max(Duration::from_secs(1)))
            ),
            Fault::Broken(error) if format!("{error:#}").contains("invalid peer certificate") => anyhow!(
                "cannot trust {}: {}; check its certificate authority and its name",
                self.server,
                error.root_cause()
            ),
            Fault::Broken(error) => anyhow!("cannot reach {}: {}; {advice}", self.server, error.root_cause()),
        }
    }

    async fn session(&self, rejected: Option<Arc<Session>>) -> Result<Arc<Session>> {
        let mut current = self.session.lock().await;
        let usable = current.as_ref().filter(|session| {
            let expired = session.expires.is_some_and(|expires| expires <= Timestamp::now());
            !(expired && session.accepted.load(Ordering::Relaxed))
                && rejected.is_none_or(|old| !Arc::ptr_eq(&old, session))
        });
        if let Some(session) = usable {
            return Ok(session.clone());
        }
        let credentials::Credentials { user, expires, renewable } =
            credentials::resolve(&self.config.auth_info, self.is_unattended).await?;
        let mut config = self.config.clone();
        config.auth_info = user;
        let user = &config.auth_info;
        let is_anonymous = !credentials::is_set(user) && user.auth_provider.is_none();
        let credentials = credentials::list_secrets(user).into();
        let client = connect::client(config).context("cannot set up the connection")?;
        let session =
            Session { client, credentials, expires, renewable, is_anonymous, accepted: false.into() };
        Ok(current.insert(Arc::new(session)).clone())
    }

    /// Hides the current credentials in `text`, which may quote a reply.
    pub async fn hide_credentials(&self, text: &str) -> String {
        let session = self.session.lock().await;
        redact::hide_credentials(text, session.as_ref().map_or(&[], |session| &session.credentials))
    }

    /// Lets a later read ask for new credentials when the last ones never worked.
    pub async fn forget_refused_session(&self) {
        self.session.lock().await.take_if(|session| !session.accepted.load(Ordering::Relaxed));
    }

    async fn attempt(&self, session: &Session, request: &Request) -> Result<Reply, Fault> {
        if let Some(limit) = self.request_timeout {
            return timeout(limit, self.exchange(session, request, limit))
                .await
                .unwrap_or(Err(Fault::TimedOut(limit)));
        }
        let mut exchange = std::pin::pin!(self.exchange(session, request, SILENCE));
        match timeout(FIRST_CONTACT, &mut exchange).await {
            Ok(outcome) => outcome,
            Err(_) if self.has_answered.load(Ordering::Relaxed) => exchange.await,
            Err(_) => Err(Fault::TimedOut(FIRST_CONTACT)),
        }
    }

    async fn exchange(
        &self,
        session: &Session,
        request: &Request,
        silence: Duration,
    ) -> Result<Reply, Fault> {
        let mut builder = http::Request::builder()
            .method(&request.method)
            .uri(&request.path)
            .header(header::ACCEPT, request.accept)
            .header(header::USER_AGENT, concat!("kubectl-warmpool/", env!("CARGO_PKG_VERSION")));
        let mut body = Body::empty();
        if let Some((content_type, bytes)) = &request.body {
            (builder, body) = (builder.header(header::CONTENT_TYPE, *content_type), bytes.clone().into());
        }
        let sent = builder.body(body).map_err(|error| Fault::Broken(error.into()))?;
        let (head, mut stream) = within(silence, session.client.send(sent)).await?.into_parts();
        self.has_answered.store(true, Ordering::Relaxed);

        let mut body = Vec::new();
        while let Some(frame) = within(silence, async { stream.frame().await.transpose() }).await? {
            body.extend_from_slice(frame.data_ref().map_or(&[], Bytes::as_ref));
        }
        let values = |name| head.headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
        let warning = |value: &str| serde_json::from_str(value.strip_prefix("299 - ")?).ok();
        Ok(Reply {
            status: head.status,
            body: body.into(),
            sent: request.body.as_ref().map_or_default(|(_, bytes)| bytes.clone()),
            credentials: session.credentials.clone(),
            warnings: values(header::WARNING).filter_map(warning).collect(),
            retry_after: values(header::RETRY_AFTER)
                .find_map(|seconds| seconds.parse().ok())
                .map(Duration::from_secs),
        })
    }
}

async fn within<T>(limit: Duration, step: impl Future<Output = kube::Result<T>>) -> Result<T, Fault> {
    timeout(limit, step)
        .await
        .map_err(|_| Fault::TimedOut(limit))?
        .map_err(|error| Fault::Broken(error.into()))
}
