//! Builds the HTTP client: TCP, any proxy, then TLS.
//!
//! kube's own leaves Nagle's algorithm on, which adds 40 ms to each new connection, and refuses
//! X.509 v1 client certificates, which `openssl x509 -req` makes and the API server accepts.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connect, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use percent_encoding::percent_decode_str;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use secrecy::ExposeSecret;
use tower::{BoxError, ServiceBuilder};

pub fn client(mut config: kube::Config) -> Result<kube::Client> {
    let tls = tls(&mut config)?;
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let name = config.tls_server_name.as_deref();
    let Some(proxy) = config.proxy_url.clone() else { return over(secured(tcp, &tls, name)?, &config) };
    let login = login_of(&proxy);
    match proxy.scheme_str() {
        Some("socks5" | "socks5h") => {
            let socks =
                login.into_iter().fold(SocksV5::new(proxy, tcp), |it, (user, word)| it.with_auth(user, word));
            over(secured(socks, &tls, name)?, &config)
        }
        Some("http" | "https") => {
            let mut tunnel = Tunnel::new(proxy, secured(tcp, &tls, None)?);
            if let Some((user, word)) = login {
                tunnel = tunnel.with_auth(
                    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{word}"))).parse()?,
                );
            }
            over(secured(tunnel, &tls, name)?, &config)
        }
        _ => bail!("the proxy's URL must start with http://, https:// or socks5://"),
    }
}

/// The user and the password in a URL.
pub fn login_of(url: &http::Uri) -> Option<(String, String)> {
    let (login, _) = url.authority()?.as_str().rsplit_once('@')?;
    let (user, word) = login.split_once(':').unwrap_or((login, ""));
    Some([user, word].map(|it| percent_decode_str(it).decode_utf8_lossy().into_owned()).into())
}

/// What a kubeconfig gives as base64, or else as a file.
pub fn data_or_file(data: Option<&str>, file: Option<&str>, what: &str) -> Result<Option<Vec<u8>>> {
    let decode = |data: &str| {
        BASE64_STANDARD
            .decode(data.replace(['\r', '\n'], ""))
            .ok()
            .with_context(|| format!("the {what} is not base64"))
    };
    let read = |path| std::fs::read(path).with_context(|| format!("cannot read the {what} {path}"));
    data.map(decode).or_else(|| file.map(read)).transpose()
}

pub fn certificates(pem: &[u8], what: &str) -> Result<Vec<CertificateDer<'static>>> {
    let all = Vec::from_iter(CertificateDer::pem_slice_iter(pem).flatten());
    Some(all).filter(|it| !it.is_empty()).with_context(|| format!("the {what} holds no PEM certificate"))
}

/// Takes the client's certificate out of `config`.
fn tls(config: &mut kube::Config) -> Result<rustls::ClientConfig> {
    let user = &mut config.auth_info;
    let (data, key_data) = (user.client_certificate_data.take(), user.client_key_data.take());
    let chain =
        data_or_file(data.as_deref(), user.client_certificate.take().as_deref(), "client certificate")?;
    let key = data_or_file(
        key_data.as_ref().map(|it| it.expose_secret()),
        user.client_key.take().as_deref(),
        "client key",
    )?;
    let mut tls = config.rustls_client_config()?;
    if let Some(chain) = chain {
        let key = PrivateKeyDer::from_pem_slice(&key.context("the client certificate has no key")?).ok();
        let key = tls
            .crypto_provider()
            .key_provider
            .load_private_key(key.context("the client key is not a PEM key")?)?;
        let pair = CertifiedKey::new(certificates(&chain, "client certificate")?, key);
        tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(pair));
    }
    Ok(tls)
}

fn secured<C>(inner: C, tls: &rustls::ClientConfig, name: Option<&str>) -> Result<HttpsConnector<C>> {
    let mut builder = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
    if let Some(name) = name {
        builder =
            builder.with_server_name_resolver(FixedServerNameResolver::new(name.to_owned().try_into()?));
    }
    Ok(builder.enable_http1().wrap_connector(inner))
}

fn over(
    connector: impl Connect + Clone + Send + Sync + 'static,
    config: &kube::Config,
) -> Result<kube::Client> {
    let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build::<_, Body>(connector);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(tower_http::decompression::DecompressionLayer::new().gzip(!config.disable_compression))
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(kube::Client::new(service, &config.default_namespace))
}
